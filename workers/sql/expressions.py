"""Compiles scalar SQL into functions of one row, and of whole columns."""

import fnmatch
import math
import operator
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from sketchwood.algorithms.sketches.estimate import Estimate
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.sql import bounded, columnar, times
from sketchwood.workers.sql.bounded import Value
from sketchwood.workers.sql.syntax import Node, conjuncts, function_name, only, text_of, unsupported

NUMBERS = ("integer", "number")
TIMES = ("time", "date")
COMPARISONS = {
    exp.EQ: (operator.eq, pc.equal),
    exp.NEQ: (operator.ne, pc.not_equal),
    exp.LT: (operator.lt, pc.less),
    exp.LTE: (operator.le, pc.less_equal),
    exp.GT: (operator.gt, pc.greater),
    exp.GTE: (operator.ge, pc.greater_equal),
}
_ARITHMETIC = {
    exp.Add: (bounded.add, pc.add_checked),
    exp.Sub: (bounded.subtract, pc.subtract_checked),
    exp.Mul: (bounded.multiply, pc.multiply_checked),
    exp.Div: (bounded.divide, columnar.divide),
}
_GLOB = str.maketrans({"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"})


class Expression(NamedTuple):
    type: str  # a field's type, or "time", "date", "null", "list" or "map"
    run: Callable[[Any], Value]  # evaluates one row, in the form that the resolver reads
    on_columns: Callable[[Any], columnar.Values] | None = None  # evaluates many rows, if it is exact
    constant: bool = False

    def values(self, columns: Any) -> columnar.Values:
        assert self.on_columns
        return self.on_columns(columns)

    def column(self, columns: Any, length: int) -> pa.Array:
        return columnar.as_array(self.values(columns), self.type, length)


def constant(kind: str, value: Value) -> Expression:
    is_plain = kind in columnar.TYPES and type(value) is not Estimate
    return Expression(kind, lambda _: value, (lambda _: value) if is_plain else None, constant=True)


def quotient(left: Expression, right: Expression) -> Expression:
    return _derive("number", bounded.divide, left, right, kernel=columnar.divide)


class Compiler:
    """`resolve` is offered each node first, and gives the meaning of columns and aggregates."""

    def __init__(self, now: int, resolve: Callable[[Node], Expression | None] = lambda _: None) -> None:
        self._now, self._resolve = now, resolve

    def compile(self, node: Node) -> Expression:
        return self._resolve(node) or self._logic(node) or self._time(node) or self._number(node)

    def typed(self, node: Node, *kinds: str) -> Expression:
        compiled = self.like(node, kinds[0]) if kinds[0] in TIMES else self.compile(node)
        if compiled.type not in (*kinds, "null"):
            raise SketchwoodError(f"{text_of(node)} is {compiled.type}, and {kinds[-1]} is needed here.")
        return compiled

    def all_of(self, nodes: Sequence[Node]) -> Expression:
        truths = self._truths(nodes)
        return _derive(
            "boolean", lambda *values: bounded.either(values, False), *truths, kernel=columnar.all_of
        )

    def like(self, node: Node, kind: str) -> Expression:
        """Compile a node that will be compared with a value of this type, which a quoted literal takes on."""
        while isinstance(node, exp.Paren):
            node = node.this
        if isinstance(node, exp.Literal) and node.is_string and kind in (*NUMBERS, *TIMES, "boolean"):
            return constant(kind, _read_literal(node.name, kind))
        return self.compile(node)

    def comparable(self, nodes: Sequence[Node]) -> list[Expression]:
        first = [self.compile(node) for node in nodes]
        kind = next((e.type for e in first if e.type not in ("text", "null")), "text")
        compiled = [self.like(n, kind) if e.type == "text" else e for n, e in zip(nodes, first, strict=True)]
        family = next((family for family in (NUMBERS, TIMES) if kind in family), (kind,))
        for node, expression in zip(nodes, compiled, strict=True):
            if expression.type not in (*family, "null") or kind in ("list", "map"):
                hint = " Put text in single quotes." if expression.type == "text" else ""
                raise SketchwoodError(
                    f"cannot compare {text_of(node)} ({expression.type}) with {kind}.{hint}"
                )
        return compiled

    def _truths(self, nodes: Sequence[Node]) -> list[Expression]:
        return [self.typed(node, "boolean") for node in nodes]

    def _logic(self, node: Node) -> Expression | None:
        match node:
            case exp.Paren():
                return self.compile(node.this)
            case exp.Null():
                return constant("null", None)
            case exp.Boolean():
                return constant("boolean", node.this)
            case exp.Literal() if node.is_string:
                return constant("text", node.name)
            case exp.And():
                return self.all_of(conjuncts(node))
            case exp.Or():
                truths = self._truths([node.this, node.expression])
                return _derive(
                    "boolean", lambda *values: bounded.either(values), *truths, kernel=pc.or_kleene
                )
            case exp.Not():
                return _derive("boolean", bounded.negate, *self._truths([node.this]), kernel=pc.invert)
            case exp.Coalesce():
                choices = self.comparable([only(node, "this", "expressions").this, *node.expressions])
                kinds = [choice.type for choice in choices if choice.type != "null"] or ["null"]
                widest = next((kind for kind in ("number", "time") if kind in kinds), kinds[0])
                return _derive(widest, _coalesce, *choices, kernel=pc.coalesce)
        test = self._test(node)
        is_negated = node.args.get("negate")
        return _derive("boolean", bounded.negate, test, kernel=pc.invert) if test and is_negated else test

    def _test(self, node: Node) -> Expression | None:
        if type(node) in COMPARISONS:
            sides = self.comparable([node.this, node.expression])
            operation, kernel = COMPARISONS[type(node)]
            return _derive("boolean", partial(bounded.compare, operation), *sides, kernel=kernel)
        match node:
            case exp.Between():
                only(node, "this", "low", "high", "negate")
                return _derive(
                    "boolean", _between, *self.comparable(operands_of(node)), kernel=columnar.between
                )
            case exp.In() if node.expressions:
                only(node, "this", "expressions", "negate")
                return _derive("boolean", _among, *self.comparable(operands_of(node)), kernel=columnar.among)
            case exp.Is() if isinstance(node.expression, exp.Null):
                return _derive("boolean", bounded.is_null, self.compile(node.this), kernel=pc.is_null)
            case exp.Is() if isinstance(node.expression, exp.Boolean):
                is_it = partial(bounded.compare, operator.eq, node.expression.this)
                return _derive("boolean", lambda truth: is_it(truth) or False, *self._truths([node.this]))
            case exp.Like() | exp.ILike() if node.expression.is_string:
                flags = re.IGNORECASE if isinstance(node, exp.ILike) else 0
                matches = re.compile(fnmatch.translate(node.expression.name.translate(_GLOB)), flags).match
                escaped = node.expression.name.replace("\\", "\\\\")  # to Arrow, a backslash is an escape
                kernel = partial(pc.match_like, pattern=escaped, ignore_case=bool(flags))
                return _derive(
                    "boolean", partial(_like, matches), self.typed(node.this, "text"), kernel=kernel
                )
        return None

    def _time(self, node: Node) -> Expression | None:
        if isinstance(node, exp.CurrentTimestamp) or function_name(node) == "now":
            only(node, *["this"] if function_name(node) else [])
            return constant("time", self._now)
        if isinstance(node, exp.CurrentDate):
            only(node)
            return constant("date", self._now - self._now % times.DAY)
        if rounding := times.bucketing(node):
            floor = partial(bounded.rising, rounding[0].floor)
            return _derive("date" if times.is_date(node) else "time", floor, self.typed(rounding[1], *TIMES))
        if type(node) is exp.Cast and node.to.is_type("timestamp", "timestampntz", "timestamptz", "datetime"):
            only(node.to, "this", "nested")
            return self.typed(node.this, *TIMES)._replace(type="time")
        if isinstance(node, exp.Add | exp.Sub) and isinstance(node.expression.unnest(), exp.Interval):
            interval, sign = times.interval_of(node.expression), 1 if isinstance(node, exp.Add) else -1
            move = partial(bounded.rising, lambda time: times.shift(time, interval, sign))
            return _derive("time", move, self.typed(node.this, *TIMES))
        return None

    def _number(self, node: Node) -> Expression:
        if type(node) in _ARITHMETIC:
            sides = [self.typed(side, *NUMBERS) for side in (node.this, node.expression)]
            whole = not isinstance(node, exp.Div) and all(side.type == "integer" for side in sides)
            operation, kernel = _ARITHMETIC[type(node)]
            return _derive("integer" if whole else "number", operation, *sides, kernel=kernel)
        match node:
            case exp.Literal():
                value = _read_literal(node.name, "integer" if node.name.isdecimal() else "number")
                return constant("integer" if isinstance(value, int) else "number", value)
            case exp.Neg():
                function: Callable[[Value], Value] = partial(bounded.subtract, 0)
            case exp.Abs():
                function = bounded.absolute
            case exp.Round():
                digits = only(node, "this", "decimals").args.get("decimals") or exp.Literal.number(0)
                if not (digits.is_int and abs(int(digits.to_py())) <= 15):
                    raise unsupported(node, "Round to a whole number of digits, up to 15.")
                function = partial(bounded.rising, partial(_round, int(digits.to_py())))
            case exp.Cast() if type(node) is exp.Cast and node.to.is_type("double"):
                return _derive("number", partial(bounded.rising, float), self.typed(node.this, *NUMBERS))
            case exp.Nullif():
                sides = self.comparable([node.this, node.expression])
                return _derive(sides[0].type, _null_if, *sides)
            case _:
                raise unsupported(node)
        argument = self.typed(node.this, *NUMBERS)
        return _derive(argument.type, function, argument)


def operands_of(test: Node) -> list[Node]:
    """The values that a comparison, BETWEEN or IN sets against each other."""
    if isinstance(test, exp.Between):
        return [test.this, test.args["low"], test.args["high"]]
    return [test.this, *test.expressions] if isinstance(test, exp.In) else [test.this, test.expression]


def _derive(
    kind: str, function: Callable[..., Value], *arguments: Expression, kernel: columnar.Kernel | None = None
) -> Expression:
    """`kernel` does to Arrow columns what `function` does to values."""
    runs = [argument.run for argument in arguments]
    if all(argument.constant for argument in arguments):
        return constant(kind, function(*[run(None) for run in runs]))

    def on_columns(columns: Any) -> columnar.Values:
        return columnar.apply(kind, function, kernel, *[argument.values(columns) for argument in arguments])

    is_exact = all(argument.on_columns for argument in arguments)
    return Expression(
        kind, lambda row: function(*[run(row) for run in runs]), on_columns if is_exact else None
    )


def _read_literal(text: str, kind: str) -> Value:
    if kind in TIMES:
        time = times.parse_time(text)
        return time - time % times.DAY if kind == "date" else time
    try:
        if kind == "boolean":
            return {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}[text.lower()]
        if abs(float(text)) <= 1e300:
            return int(text) if kind == "integer" else float(text)
    except (KeyError, ValueError):
        pass
    raise SketchwoodError(f"cannot read {text[:40]!r} as {kind}.")


def _between(value: Value, low: Value, high: Value) -> Value:
    sides = (bounded.compare(operator.ge, value, low), bounded.compare(operator.le, value, high))
    return bounded.either(sides, False)


def _among(value: Value, *choices: Value) -> Value:
    return bounded.either(bounded.compare(operator.eq, value, choice) for choice in choices)


def _like(matches: Callable[[str], object], text: Value) -> Value:
    if isinstance(text, str):
        return bool(matches(text))
    return bounded.compare(operator.eq, text, "")  # NULL, or as doubtful as the text is


def _coalesce(*choices: Value) -> Value:
    return next((choice for choice in choices if choice is not None), None)


def _null_if(value: Value, unwanted: Value) -> Value:
    if (equal := bounded.compare(operator.eq, value, unwanted)) is True:
        return None
    return bounded.bounds_of(value) if equal and value is not None else value


def _round(digits: int, number: float) -> float:
    """Halves go away from zero, as in SQL."""
    if isinstance(number, int):
        unit = 10 ** max(0, -digits)
        return int((abs(number) + unit // 2) // unit * unit * (1 if number > 0 else -1))
    scaled = abs(number) * 10.0**digits
    return math.copysign(math.floor(scaled + 0.5) / 10.0**digits, number) if scaled < 2**52 else number

"""Reads an aggregate call in any of its spellings, and breaks it into those that summaries can answer."""

from collections.abc import Callable
from typing import NamedTuple

from sqlglot import exp

from sketchwood.workers.rollups.summaries import ANSWERED_BY, EXPORTED_BY
from sketchwood.workers.sql.relations import LazyColumn
from sketchwood.workers.sql.syntax import (
    Node,
    call,
    case,
    column,
    conjuncts,
    function_name,
    is_null,
    joined,
    names_in,
    unsupported,
)

QUANTILES = ("quantile_disc", "quantile_cont")
# These give the same result however often a row comes.
IDEMPOTENT = {
    "min",
    "max",
    "distinct",
    "bool_and",
    "bool_or",
    "any_value",
    "arg_max",
    "arg_min",
    "first",
    "last",
}
_DUCKDBS = """any_value approx_top_k arbitrary arg_max arg_max_null arg_max_nulls_last arg_min arg_min_null
    arg_min_nulls_last argmax argmin array_agg avg bit_and bit_or bit_xor bitstring_agg bool_and bool_or corr
    count count_if covar_pop covar_samp entropy favg first fsum geomean geometric_mean group_concat grouping
    histogram histogram_exact json_group_array json_group_object kahan_sum kurtosis kurtosis_pop last list
    listagg mad max max_by median min min_by mode product quantile_cont quantile_disc regr_avgx regr_avgy
    regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy sem skewness string_agg sum
    sumkahan wavg weighted_avg approx_count_distinct percentile_cont percentile_disc"""
_AGGREGATES = {*_DUCKDBS.split(), *ANSWERED_BY, *EXPORTED_BY}
_ZERO, _ONE = exp.Literal.number(0), exp.Literal.number(1)


class AggregateCall(NamedTuple):
    function: str  # "distinct" is count(DISTINCT)
    arguments: tuple[Node, ...]  # none in count(*)
    conditions: tuple[Node, ...] = ()
    # Where the argument is a total of many rows: the column that counts those, and the least that some of
    # them can add up to.
    summed: tuple[str, str] | None = None
    reader: Callable[[list[str]], LazyColumn] | None = None  # of a sketch. The argument is then the cell

    @property
    def is_idempotent(self) -> bool:
        if self.function in ("min", "max", "arg_min", "arg_max"):  # with one more argument, they list several
            return len(self.arguments) == 1 + self.function.startswith("arg")
        return self.function in IDEMPOTENT or any(isinstance(n, exp.Distinct) for n in self._first_parts)

    @property
    def _first_parts(self) -> list[Node]:
        return [part for first in self.arguments[:1] for part in (first, first.args.get("this"))]

    def changed(self, change: Callable[[Node], Node]) -> "AggregateCall":
        arguments, conditions = tuple(map(change, self.arguments)), tuple(map(change, self.conditions))
        return self._replace(arguments=arguments, conditions=conditions)


def is_aggregate(node: Node) -> bool:
    return isinstance(node, exp.Filter | exp.WithinGroup) or function_name(node) in _AGGREGATES


def aggregates_in(node: Node) -> list[Node]:
    """The outermost ones. That of a window does not count."""
    if is_aggregate(node):
        return [node]
    children = list(node.iter_expressions())
    if isinstance(node, exp.Window):
        function = node.this.this if isinstance(node.this, exp.Filter | exp.IgnoreNulls) else node.this
        children = [*function.iter_expressions(), *children[1:], *filter(None, [node.this.expression])]
    return [found for child in children for found in aggregates_in(child)]


def call_of(node: Node) -> AggregateCall:
    if isinstance(node, exp.Filter):
        return call_of(node.this)._replace(conditions=tuple(conjuncts(node.expression.this)))
    if isinstance(node, exp.WithinGroup):
        (term, *others), name = node.expression.expressions, function_name(node.this)
        if others or term.args.get("desc"):
            raise unsupported(node, "Order by one value, ascending.")
        node = call(name.replace("percentile", "quantile"), term.this, *node.this.expressions)
    name, arguments = function_name(node), tuple(node.expressions)
    match name, arguments:
        case "count", (exp.Star(),) | (exp.Literal(),):
            return AggregateCall(name, ())
        case "count", (exp.Distinct(expressions=[value]),):
            return AggregateCall("distinct", (value,))
        case "approx_count_distinct", (value,):
            return AggregateCall("distinct", arguments)
        case "count_if", (value,):
            return AggregateCall("sum", (case([(value, _ONE), (exp.Not(this=value), _ZERO)]),))
        case "median", (value,):
            return AggregateCall("quantile_cont", (value, exp.Literal.number(0.5)))
        case (("min" | "max" | "sum" | "avg" | "count"), ()) if name != "count":
            raise unsupported(node, "It has the wrong number of arguments.")
    return AggregateCall(name, arguments)


def broken_up(
    whole: AggregateCall, is_kept: Callable[[Node], bool], name: Callable[[AggregateCall], str]
) -> Node:
    """An aggregate of a stream, as an expression of simpler ones. `is_kept` tells a derived field's."""
    function, conditions = whole.function, whole.conditions
    value = whole.arguments[0] if whole.arguments else None

    def part(function: str, *arguments: Node, more: tuple[Node, ...] = ()) -> Node:
        return broken_up(AggregateCall(function, arguments, (*conditions, *more)), is_kept, name)

    is_plain = len(whole.arguments) == 1 and not isinstance(value, exp.Distinct | exp.Order)
    if function == "avg" and is_plain:
        return exp.Div(this=part("sum", value), expression=part("count", value))
    if value is None or is_kept(value):
        return column(name(whole))
    if function in ("sum", "count") and is_plain:
        test = (
            value.this
            if isinstance(value, exp.Cast) and value.to.is_type(*exp.DataType.NUMERIC_TYPES)
            else value
        )
        if isinstance(test, exp.Predicate | exp.Connector | exp.Not):
            value = case([(test, _ONE), (exp.Not(this=test), _ZERO)])
        if not names_in(value):
            rows = part("count", more=(exp.Not(this=is_null(value)),) * (not isinstance(value, exp.Literal)))
            return (
                rows if function == "count" else exp.Mul(this=value, expression=call("nullif", rows, _ZERO))
            )
        if isinstance(value, exp.Mul | exp.Div) and value.expression.is_number and value.expression.to_py():
            inner = part(function, value.this)
            return inner if function == "count" else type(value)(this=inner, expression=value.expression)
    branches = _branches(value) if isinstance(value, exp.Case) else []
    if len(branches) == 1:
        return (
            part(function, branches[0][1], *whole.arguments[1:], more=branches[0][0])
            if _skips_null(function)
            else column(name(whole))
        )
    if not (branches and is_plain and function in ("sum", "count")):
        return column(name(whole))
    parts = [part(function, result, more=tests) for tests, result in branches]
    if function == "count":
        return joined(exp.Add, parts)
    total = joined(exp.Add, (call("coalesce", each, _ZERO) for each in parts))
    counts = joined(exp.Add, (part("count", result, more=tests) for tests, result in branches))
    return case([(exp.GT(this=counts, expression=_ZERO), total)])


def _skips_null(function: str) -> bool:
    return function in ("count", "sum", "min", "max", "histogram", *QUANTILES, *ANSWERED_BY)


def _branches(node: Node) -> list[tuple[tuple[Node, ...], Node]]:
    """Each result of a CASE that is not NULL, with all that must hold for it."""
    found, failed = [], list[Node]()
    for branch in node.args["ifs"]:
        found.append(((*failed, *conjuncts(branch.this)), branch.args["true"]))
        failed.append(exp.Not(this=exp.Is(this=branch.this, expression=exp.true())))
    found.append((tuple(failed), node.args.get("default") or exp.Null()))
    return [(tests, result) for tests, result in found if not isinstance(result, exp.Null)]

"""Bounds what scalar functions allocate, which DuckDB's memory limit leaves out."""

import re
from math import inf

from sqlglot import exp

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.sql import limits
from sketchwood.workers.sql.syntax import Node, call, function_name

_A_VALUE = 64  # bytes that a field is taken to have
_LARGE, _MOST = 16 * _A_VALUE, limits.MAX_HELD_BYTES // 2048  # DuckDB works on so many rows at once
_MOST_REPEATS, _MOST_STEPS = 1_000, 10_000  # where the rows choose the number
_SERIES = ("range", "generate_series")
_COUNT_AT = dict.fromkeys(("repeat", "lpad", "rpad", "bitstring", "list_resize", "array_resize"), 1)
_COUNT_AT["equi_width_bins"] = 2
_ESCAPING = re.compile(
    r".*(hex|bin|binary|base64|json|json_quote|encode|escape|normalize)|json_(array|object)"
)
_PRODUCTS = re.compile(r"damerau_levenshtein|(list|array)_(select|zip|to_string|aggr.*)|aggregate")
_CHOOSING = ("coalesce", "nullif", "least", "greatest", "round", "date_diff", "lag", "lead")
_JOINING = (exp.Anonymous, exp.DPipe, exp.Array, exp.Struct, exp.Tuple, exp.Map, exp.ToMap)


def bound_growth(statement: Node) -> None:
    """Refuses a respelled statement that could build huge values, or makes it fail before it does."""
    spent = 0.0

    def size(node: Node, column: float, named: dict[str, float]) -> float:
        """`column` is the size of what is selected from, and `named` has those of WITH and of aliases."""
        nonlocal spent
        if isinstance(node, exp.Literal):
            return len(node.name) if node.is_string else 1
        if isinstance(node, exp.Column | exp.Star | exp.PositionalColumn | exp.Identifier):
            return max(column, named.get(node.name.lower(), 0))
        parts = list(node.iter_expressions())
        if isinstance(node, exp.Query | exp.Pivot):
            named = dict(named)
            for source in (part for key in ("with_", "from_") if (part := node.args.get(key))):
                inner = size(source, column, named)
                column = column if isinstance(source, exp.With) else max(column, inner)
            for join in node.args.get("joins") or ():
                column = max(column, size(join, column, named))
            parts = [part for part in parts if not isinstance(part, exp.With | exp.From | exp.Join)]
        if isinstance(node, exp.Table) and function_name(node.this) in _SERIES:  # its rows come one by one
            parts = node.this.expressions
        given = max([column, *named.values()])
        sizes = [size(part, column, named) for part in parts]
        if isinstance(node, exp.With) and node.args.get("recursive"):
            recurring = (each for part, each in zip(parts, sizes, strict=True) if _reads_itself(part))
            if max(recurring, default=0) >= 2 * given:  # it could double at every step
                raise _too_large("WITH RECURSIVE")
        result = _result(node, sizes) if sizes else 1
        if isinstance(node, exp.Alias | exp.CTE):
            named[node.alias.lower()] = max(result, named.get(node.alias.lower(), 0))
        if result > _LARGE and isinstance(node, exp.Func | exp.DPipe) and (spent := spent + result) > _MOST:
            raise _too_large(function_name(node) or "an expression")
        return result

    size(statement, _A_VALUE, {})


def _too_large(builder: str) -> SketchwoodError:
    return SketchwoodError(
        f"{builder} could build texts or lists that pass the query's "
        f"limit of {limits.MAX_HELD_BYTES >> 20} MB of memory. Build shorter ones, or fewer."
    )


def _reads_itself(common_table: Node) -> bool:
    return any(table.name.lower() == common_table.alias.lower() for table in common_table.find_all(exp.Table))


def _result(node: Node, sizes: list[float]) -> float:
    name, arguments = function_name(node), node.expressions
    if isinstance(node, exp.Comprehension) or any(isinstance(each, exp.Lambda) for each in arguments):
        return inf if "reduce" in name else sizes[0] * max(sizes[1:], default=1)
    if isinstance(node, exp.DataType) and node.args.get("values"):  # as in INTEGER[1000]
        return max(sizes) * (node.args["values"][0].to_py() if node.args["values"][0].is_int else inf)
    if isinstance(node, exp.Cast):  # text escapes what a list or a struct holds
        return max(sizes) * (2 if node.this.find(*_JOINING[2:]) or max(sizes) > _A_VALUE else 1)
    if name in _SERIES:
        return 8 * _guard_series(node)
    if (at := _COUNT_AT.get(name, len(arguments))) < len(arguments):
        return sizes[0] + _guard_count(node, at) * (sizes[0] if name == "repeat" else max(4, *sizes[2:], 0))
    if name in ("replace", "regexp_replace") and len(sizes) > 2:
        shortest = len(arguments[1].name) if name == "replace" and arguments[1].is_string else 1
        return sizes[0] * max(1, sizes[2] / max(1, shortest))
    if name in ("printf", "format") and sizes:
        pattern = arguments[0].name if arguments[0].is_string else "%*"
        is_free = re.search(r"%[^a-zA-Z%]*\*|\{[^}]*\{", pattern)  # the row would choose a width
        widths = sum(map(int, re.findall(r"\d{1,18}", pattern)))
        return inf if is_free else len(re.findall("[%{]", pattern)) * max(sizes) + widths
    if _PRODUCTS.fullmatch(name):
        return sizes[0] * max(sizes[1:], default=1)
    if _ESCAPING.fullmatch(name):
        return 8 * sum(sizes)
    return sum(sizes) if isinstance(node, _JOINING) and name not in _CHOOSING else max(sizes)


def _guard_count(node: Node, at: int) -> float:
    count = node.expressions[at]
    if count.is_int:
        return abs(int(count.to_py()))
    return _guard(node, at, exp.GT(this=count, expression=exp.Literal.number(_MOST_REPEATS)), _MOST_REPEATS)


def _guard_series(node: Node) -> float:
    at = min(1, len(node.expressions) - 1)
    start = node.expressions[0] if at else exp.Literal.number(0)
    end, step = [*node.expressions[at:], exp.Literal.number(1)][:2]
    if start.is_int and end.is_int:
        return abs(int(end.to_py()) - int(start.to_py())) + 1
    reach = exp.Mul(this=step, expression=exp.Literal.number(_MOST_STEPS))
    edges = [move(this=start, expression=reach) for move in (exp.Add, exp.Sub)]
    is_near = exp.Between(this=end, low=call("least", *edges), high=call("greatest", *edges))
    return _guard(node, at, exp.Not(this=is_near), _MOST_STEPS)


def _guard(node: Node, at: int, is_too_many: Node, most: int) -> float:
    if any(function_name(part) == "error" for part in is_too_many.dfs()):
        return inf  # a guard repeats the arguments, so each one inside another would double the query
    message = exp.Literal.string(f"{function_name(node)}() is limited to {most:,} items. Ask for fewer.")
    node.expressions[at] = call("if", is_too_many, call("error", message), node.expressions[at])
    return most

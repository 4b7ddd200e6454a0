"""Reads an aggregate call, in any of its spellings."""

from typing import NamedTuple

from sqlglot import exp

from sketchwood.workers.rollups.summaries import ANSWERED_BY, EXPORTED_BY
from sketchwood.workers.sql.syntax import Node, bare, conjuncts, function_name, only, unsupported, walk

_OF_SUMMARIES = {name: name for name in (*ANSWERED_BY, *EXPORTED_BY) if name != "distinct"}
_PARSED = {name: exp.func(name, exp.column("x"), dialect="duckdb") for name in _OF_SUMMARIES}
_BY_NAME = {"mean": "avg", "histogram": "histogram", "reservoir_quantile": "quantile", **_OF_SUMMARIES}
_BY_CLASS = {
    **{type(node): name for name, node in _PARSED.items() if isinstance(node, exp.AggFunc)},  # as bit_or is
    exp.Count: "count",
    exp.Sum: "sum",
    exp.Avg: "avg",
    exp.Min: "min",
    exp.Max: "max",
    exp.ApproxDistinct: "distinct",
    exp.ApproxTopK: "top",
    exp.Median: "quantile",
    exp.PercentileDisc: "quantile",
    exp.Quantile: "quantile",
    exp.ApproxQuantile: "quantile",
}
_TAKE_AN_ARGUMENT = ("quantile", "histogram", "top")
_HINTS = {
    exp.PercentileCont: "Quantiles are values from the data: write quantile_disc.",
    exp.Window: "There are no window functions.",
}


class Call(NamedTuple):
    function: str
    field: str | None = None  # None in count(*)
    argument: Node | None = None
    conditions: tuple[Node, ...] = ()  # from the call's FILTER clause


def is_aggregate(node: Node) -> bool:
    special = isinstance(node, exp.AggFunc | exp.Filter | exp.WithinGroup | exp.Window)
    return special or function_name(node) in (*_BY_NAME, "count_star")


def has_aggregate(node: Node) -> bool:
    return any(map(is_aggregate, walk(node)))


def call_of(node: Node) -> Call:
    if isinstance(node, exp.Filter):
        call = call_of(only(node, "this", "expression").this)
        return call._replace(conditions=(*call.conditions, *conjuncts(node.expression)))
    if isinstance(node, exp.CountIf):
        raise unsupported(node, "Write count(*) FILTER (WHERE ...).")
    function, arguments = _spelled(node)
    if function == "count" and arguments and isinstance(arguments[0], exp.Distinct):
        function, arguments = "distinct", [*only(arguments[0], "expressions").expressions, *arguments[1:]]
    if function == "count" and (not arguments or (len(arguments) == 1 and _is_any_row(arguments[0]))):
        return Call("count")
    if len(arguments) != 1 + (function in _TAKE_AN_ARGUMENT):
        raise unsupported(node, "It has the wrong number of arguments.")
    if not isinstance(column := bare(arguments[0]), exp.Column):
        raise unsupported(node, "An aggregate takes one field, as it is, since no rows are kept.")
    return Call(function, column.name, *arguments[1:])


def _spelled(node: Node) -> tuple[str, list[Node]]:
    if function_name(node) == "count_star":
        return "count", node.expressions
    if function_name(node) in _BY_NAME:
        return _BY_NAME[function_name(node)], node.expressions
    if isinstance(node, exp.WithinGroup) and isinstance(node.this, exp.PercentileDisc):
        terms = only(node.expression, "expressions").expressions
        return "quantile", [*(only(term, "this").this for term in terms), only(node.this, "this").this]
    if type(node) not in _BY_CLASS:
        inner = node.this if isinstance(node, exp.WithinGroup) else node
        raise unsupported(node, _HINTS.get(type(inner), ""))
    only(node, "this", "expression", "quantile", "big_int")
    second = exp.Literal.number(0.5) if isinstance(node, exp.Median) else node.args.get("quantile")
    arguments = (node.this, second or node.args.get("expression"))
    return _BY_CLASS[type(node)], [argument for argument in arguments if argument is not None]


def _is_any_row(node: Node) -> bool:
    return isinstance(node, exp.Literal) or (isinstance(node, exp.Star) and bool(only(node)))

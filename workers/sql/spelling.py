"""Gives a statement one spelling for each meaning, puts in its parameters, and refuses what is unsafe."""

import re
from datetime import datetime

from sqlglot import exp

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.parameters import Parameters, Scalar, TimeValue
from sketchwood.workers.sql.syntax import Node, call, case, function_name, mapped, text_of, unsupported

_SYNONYMS = {
    **dict.fromkeys(("quantile", "approx_quantile", "reservoir_quantile"), "quantile_disc"),
    "mean": "avg",
    "count_star": "count",
    "countif": "count_if",
    "ifnull": "coalesce",
    "stddev": "stddev_samp",
    "variance": "var_samp",
    "datetrunc": "date_trunc",
    "datepart": "date_part",
    "datediff": "date_diff",
    "datesub": "date_sub",
    "grouping_id": "grouping",
}
_CLOCKS: dict[object, str] = {
    **dict.fromkeys(
        ("now", "get_current_timestamp", "transaction_timestamp", exp.CurrentTimestamp), "TIMESTAMPTZ"
    ),
    **dict.fromkeys(("today", "current_date", exp.CurrentDate), "DATE"),
    **dict.fromkeys(("current_localtimestamp", exp.Localtimestamp), "TIMESTAMP"),
}
# These tell of DuckDB itself, act on it, or would be drawn once for a cell and not for each row.
_REFUSED = re.compile(
    r"__.*|current_.*|pg_.*|(next|curr|set)val|setseed|sleep.*|stats|write_log|getvariable|getenv|txid_current"
    r"|json_(de)?serialize.*|.*random.*|uuid(v\d)?"
)
_TABLE_FUNCTIONS = ("range", "generate_series", "unnest")
_SOURCES = (exp.Identifier, exp.Query, exp.Unnest)
UNBOUND = re.compile(r"NULL/\*(\$\w+)\*/")


def respelled(statement: Node, now: str, parameters: Parameters | None) -> Node:
    """With `parameters` None, each stays in the SQL as a NULL that `UNBOUND` finds."""
    unused = set(parameters or ())

    def given(node: Node) -> Node:
        if parameters is None:
            return exp.Var(this=f"NULL/*${re.sub(r'[^A-Za-z0-9]', '_', node.name)}*/")
        if node.name not in parameters:
            raise SketchwoodError(f"parameter ${node.name} has no value.")
        unused.discard(node.name)
        value = parameters[node.name]
        return (
            exp.Array(expressions=list(map(_literal, value))) if isinstance(value, list) else _literal(value)
        )

    def respell(node: Node) -> Node:
        name = _SYNONYMS.get(function_name(node), function_name(node))
        if isinstance(node, exp.Placeholder):
            return given(node)
        if isinstance(node, exp.Paren):
            return respell(node.this)
        if kind := _CLOCKS.get(name or type(node)):
            return exp.cast(exp.Literal.string(now), kind, dialect="duckdb")
        if isinstance(node, exp.Ordered) and function_name(node.this) == "random":
            return exp.Ordered(this=exp.Rand())
        if _REFUSED.fullmatch(name) or isinstance(
            node, exp.Parameter | exp.PositionalColumn | exp.Into | exp.DML | exp.DDL
        ):
            raise unsupported(node)
        is_source = isinstance(node, exp.Table | exp.Lateral)
        if is_source and not (
            isinstance(node.this, _SOURCES) or function_name(node.this) in _TABLE_FUNCTIONS
        ):
            raise unsupported(node, "FROM must name a stream, a subquery, range or generate_series.")
        if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Anonymous):  # as in url.lower()
            owner = [part.name for part in node.this.dfs() if isinstance(part, exp.Identifier)]
            is_name = isinstance(node.this, exp.Identifier | exp.Dot) and not node.this.find(exp.Func)
            first = exp.column(*reversed(owner)) if is_name else node.this
            return respell(call(function_name(node.expression), first, *node.expression.expressions))
        if isinstance(node, exp.Select):
            node.set("expressions", list(map(_named, node.expressions)))
        return _plainer(mapped(node, respell), name)

    result = respell(statement)
    if unused:
        raise SketchwoodError(f"the query has no parameter ${min(unused)}.")
    return result


def _named(output: Node) -> Node:
    """A column is named as it was written."""
    has_name = isinstance(output, exp.Alias | exp.Column | exp.Star) or output.find(exp.Columns)
    return output if has_name else exp.Alias(this=output, alias=exp.to_identifier(text_of(output), True))


def _plainer(node: Node, name: str) -> Node:
    match name or node, node.expressions:
        case "timezone", [zone, time]:
            return exp.AtTimeZone(this=time, zone=zone)
        case "date", [time]:
            return exp.Cast(this=time, to=exp.DataType.build("DATE"))
        case "date_trunc" | "date_part" | "date_diff", [exp.Literal() as unit, *rest]:
            return call(name, exp.Literal.string(unit.name.lower()), *rest)
        case str(), arguments:
            return call(name, *arguments)
        case exp.If(), _ if node.args.get("false"):
            return case([(node.this, node.args["true"])], node.args["false"])
        case exp.Case(), _ if node.this:
            branches = ((exp.EQ(this=node.this, expression=b.this), b.args["true"]) for b in node.args["ifs"])
            return case(branches, node.args.get("default"))
        case exp.EQ(), _ if isinstance(node.expression, exp.Any) and type(node.expression.this) is exp.Array:
            return _plainer(exp.In(this=node.this, field=node.expression.this), "")
        case exp.In(), _ if isinstance(listed := node.args.get("field"), exp.Array):
            return (
                exp.In(this=node.this, expressions=listed.expressions) if listed.expressions else exp.false()
            )
    return node


def _literal(value: Scalar) -> Node:
    if isinstance(value, TimeValue):
        kind = "TIMESTAMPTZ" if isinstance(value.value, datetime) else "DATE"
        return (
            exp.cast(exp.Literal.string(value.value), kind, dialect="duckdb") if value.value else exp.Null()
        )
    if isinstance(value, str) and "\0" in value:
        raise SketchwoodError("a parameter has a NUL character in it.")
    if isinstance(value, float):  # with no exponent, it would be a DECIMAL
        return exp.Literal.number(repr(value) + "e0" * ("e" not in repr(value)))
    return exp.convert(value)

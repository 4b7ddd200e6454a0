"""Rewrites MySQL's functions and operators as DuckDB's, which keep their own meaning unless listed here."""

import re
from collections.abc import Callable
from functools import cache

from sqlglot import exp

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.mysql.words import VARIABLE
from sketchwood.workers.sql.syntax import Node, call, function_name, mapped, parse, substituted, text_of

# By name and number of arguments.
_FUNCTIONS = {
    ("unix_timestamp", 0): "CAST(floor(epoch(now())) AS BIGINT)",
    ("unix_timestamp", 1): "epoch(CAST($1 AS TIMESTAMPTZ))",
    ("from_unixtime", 1): "to_timestamp($1)",
    ("utc_timestamp", 0): "now()",
    ("sysdate", 0): "now()",
    ("now", 1): "now()",
    ("curdate", 0): "current_date",
    ("utc_date", 0): "current_date",
    ("timestamp", 1): "CAST($1 AS TIMESTAMP)",
    ("date_add", 2): "$1 + $2",
    ("adddate", 2): "$1 + $2",
    ("date_sub", 2): "$1 - $2",
    ("subdate", 2): "$1 - $2",
    ("datediff", 2): "CAST($1 AS DATE) - CAST($2 AS DATE)",
    ("timestampdiff", 3): "date_sub($1, CAST($2 AS TIMESTAMP), CAST($3 AS TIMESTAMP))",
    ("makedate", 2): "make_date($1, 1, 1) + CAST($2 - 1 AS INTEGER)",
    ("date_format", 2): "strftime(CAST($1 AS TIMESTAMP), $2)",
    ("str_to_date", 2): "try_strptime($1, $2)",
    ("dayofweek", 1): "isodow($1) % 7 + 1",
    ("weekday", 1): "isodow($1) - 1",
    ("week", 1): "CAST(strftime($1, '%U') AS INTEGER)",
    ("locate", 2): "strpos($2, $1)",
    ("truncate", 2): "trunc($1, $2)",
}
_WHOLE_DIVISION = "CAST(trunc($1 / $2) AS BIGINT)"
# Ways to write a time's bucket, as Grafana and Superset have them. Rollups know a bucket only by its name.
_BUCKETS = {
    "unix_timestamp($1) DIV $2": (
        "CAST(epoch(time_bucket(to_seconds($2), $1, TIMESTAMPTZ '1970-01-01 00:00:00+00')) AS BIGINT) // $2"
    ),
    "date_add(date($1), INTERVAL (hour($1) * 60 * 60 + minute($1) * 60 + second($1)) SECOND)": (
        "date_trunc('second', $1)"
    ),
    "date_add(date($1), INTERVAL (hour($1) * 60 + minute($1)) MINUTE)": "date_trunc('minute', $1)",
    "date_add(date($1), INTERVAL (hour($1)) HOUR)": "date_trunc('hour', $1)",
    "date(date_sub($1, INTERVAL (dayofweek($1) - 1) DAY))": (
        "CAST(time_bucket(INTERVAL 7 DAY, $1, TIMESTAMPTZ '1970-01-04 00:00:00+00') AS DATE)"
    ),
    "date(date_sub($1, INTERVAL (dayofweek(date_sub($1, INTERVAL 1 DAY)) - 1) DAY))": (
        "CAST(date_trunc('week', $1) AS DATE)"
    ),
    "date(date_sub($1, INTERVAL (dayofmonth($1) - 1) DAY))": "CAST(date_trunc('month', $1) AS DATE)",
    "date(date_sub($1, INTERVAL (dayofyear($1) - 1) DAY))": "CAST(date_trunc('year', $1) AS DATE)",
}
_BUCKETS["floor(unix_timestamp($1) / $2)"] = _BUCKETS["unix_timestamp($1) DIV $2"]
# Superset 6 loses the inner DATE() as it reformats these.
_BUCKETS |= {text.replace("date_add(date($1)", "date_add($1"): bucket for text, bucket in _BUCKETS.items()}
_TIME_PARTS = dict(zip("YymdHhIjpbfwaU%", "YymdHIIjpbfwaU%", strict=True)) | {
    "i": "M",
    "s": "S",
    "S": "S",
    "M": "B",
    "W": "A",
    "c": "-m",
    "e": "-d",
    "k": "-H",
    "l": "-I",
    "T": "H:%M:%S",
    "r": "I:%M:%S %p",
    "x": "G",
    "v": "V",
}


def in_duckdb_terms(statement: Node, database: str, session_value: Callable[[str], object]) -> Node:
    """`session_value` gives a variable by its name, or the likes of "database()"."""

    def rewritten(node: Node) -> Node:
        name, arguments = function_name(node), node.expressions
        for pattern, bucket in _BUCKETS.items():
            if _fits(_template(pattern), node, found := dict[str, Node]()):
                return _filled(bucket, [rewritten(found[key]) for key in sorted(found)])
        if name == VARIABLE:
            return exp.convert(session_value(arguments[0].name))
        if isinstance(node, exp.Table | exp.Column) and node.text("db") == database:
            return type(node)(**{key: part for key, part in node.args.items() if key != "db"})
        if isinstance(node, exp.Select):
            node.set("expressions", [_named(each, rewritten) for each in node.expressions])
        node = mapped(node, rewritten)
        if isinstance(node, exp.IntDiv):
            return _filled(_WHOLE_DIVISION, [node.this, node.expression])
        if name == "convert_tz" and len(arguments) == 3:
            return _converted(*node.expressions)
        if template := _FUNCTIONS.get((name, len(arguments))):
            return _filled(template, _arguments(name, node.expressions))
        return (
            call("regexp_matches", node.this, node.expression) if isinstance(node, exp.RegexpLike) else node
        )

    return rewritten(statement)


def _named(output: Node, rewritten: Callable[[Node], Node]) -> Node:
    """A column keeps the name that it was asked for by."""
    if isinstance(output, exp.Alias | exp.Column | exp.Star) or output.find(exp.Columns):
        return output
    name = output.expressions[-1].name if function_name(output) == VARIABLE else text_of(output)
    return exp.Alias(this=output, alias=exp.to_identifier(name, quoted=True))


def _arguments(name: str, given: list[Node]) -> list[Node]:
    match name, given:
        case "date_format" | "str_to_date", [value, pattern]:
            if not pattern.is_string:
                raise SketchwoodError(f"the format of {name.upper()} must be written out, as '%Y-%m-%d'.")
            return [value, exp.Literal.string(re.sub("%(.)", _time_part, pattern.name))]
        case "timestampdiff", [unit, *times]:
            return [exp.Literal.string(unit.name), *times]
    return given


def _converted(time: Node, source: Node, target: Node) -> Node:
    """MySQL's zones may be offsets too."""
    time = _filled("CAST($1 AS TIMESTAMP)", [time])
    for zone, by_offset in (
        (source, "timezone('UTC', $1 - CAST($2 AS INTERVAL))"),
        (target, "timezone('UTC', $1) + CAST($2 AS INTERVAL)"),
    ):
        if zone.is_string and re.fullmatch(r"[+-]\d\d?:\d\d", zone.name) and zone.name[1:] != "00:00":
            time = _filled(by_offset, [time, exp.Literal.string(zone.name.removeprefix("+"))])
        else:
            is_utc = zone.is_string and zone.name in ("+00:00", "-00:00", "SYSTEM")
            time = _filled("timezone($2, $1)", [time, exp.Literal.string("UTC") if is_utc else zone])
    return time


def _time_part(code: re.Match[str]) -> str:
    if code[1] not in _TIME_PARTS:
        raise SketchwoodError(f"{code[0]} is not supported in the format of a time.")
    return f"%{_TIME_PARTS[code[1]]}"


@cache
def _template(text: str) -> Node:
    return parse(f"SELECT {text}").expressions[0]


def _filled(template: str, arguments: list[Node]) -> Node:
    def given(node: Node) -> Node:
        return arguments[int(node.name) - 1] if isinstance(node, exp.Placeholder) else None

    return substituted(_template(template), given)


def _fits(pattern: Node, node: Node, found: dict[str, Node]) -> bool:
    pattern, node = pattern.unnest(), node.unnest() if isinstance(node, exp.Paren) else node
    if isinstance(pattern, exp.Placeholder):
        return bool(found.setdefault(pattern.name, node) == node)
    if type(pattern) is not type(node):
        return False
    ours, theirs = list(pattern.iter_expressions()), list(node.iter_expressions())
    if isinstance(pattern.this, str) and pattern.name.lower() != node.name.lower():
        return False
    return len(ours) == len(theirs) and all(_fits(*pair, found) for pair in zip(ours, theirs, strict=True))

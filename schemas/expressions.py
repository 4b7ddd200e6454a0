"""Checks an expression in DuckDB's SQL, and finds its type and the fields that it reads."""

import json
import re
from collections.abc import Collection, Mapping
from functools import cache
from typing import TYPE_CHECKING, Literal

import msgspec

from sketchwood.schemas.duck import locked_connection
from sketchwood.schemas.errors import unknown
from sketchwood.schemas.expression_limits import (
    Node,
    check_fixed,
    check_size,
    nodes_in,
    trials_of,
    unfixed_names,
)
from sketchwood.schemas.settings import FieldType
from sketchwood.schemas.text import printable

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

InputType = Literal["text", "number", "integer", "boolean", "time"]

_LONGEST = 20_000  # characters
_SELECT = "SELECT "
SQL_TYPES = {"text": "VARCHAR", "number": "DOUBLE", "integer": "BIGINT", "boolean": "BOOLEAN"}
_EXAMPLES = {
    "text": "'UTC'",
    "number": "1::DOUBLE",
    "integer": "1::BIGINT",
    "boolean": "true",
    "time": "'2001-02-03'::TIMESTAMPTZ",
}
_FIELD_TYPES: dict[str, FieldType] = {
    r"VARCHAR|UUID|ENUM|DATE|TIME.*": "text",
    r"DOUBLE|FLOAT|DECIMAL": "number",
    r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)": "integer",
    r"BOOLEAN": "boolean",
}
_OF_OTHER_ROWS = "an expression sees one row, so it cannot have an aggregate, a window, a subquery or unnest."
_SCALAR_PARTS = {"FUNCTION", "COLUMN_REF", "CONSTANT", "CAST", "TYPE", "CASE", "LAMBDA", "COLLATE"}
_SCALAR_PARTS |= {"OPERATOR", "COMPARISON", "CONJUNCTION", "BETWEEN"}
_BARE_SELECT = {"type", "cte_map", "select_list", "from_table", "aggregate_handling"}
_TOKEN = re.compile(
    r"""--[^\n]* | /\*.*?\*/ | (?P<text> [eE]'(?:\\.|''|[^'\\])*' | '(?:''|[^'])*' | (\$\w*\$).*?\2
    | "(?:""|[^"])*" ) | (?P<other> \w+ | \S )""",
    re.VERBOSE | re.DOTALL,
)


class RowExpression(msgspec.Struct, frozen=True):
    text: str  # for messages
    sql: str  # gives a value of `type`
    type: FieldType
    inputs: dict[str, InputType]
    meaning: str  # the same whatever the spaces, comments and case of words


def names_in(text: str, fields: Collection[str]) -> list[str]:
    """The fields that an expression reads. Like all here, it raises `ValueError` for a bad one."""
    return _resolved(text, fields)[1]


def compile_expression(text: str, fields: Mapping[str, InputType], *, is_condition: bool) -> RowExpression:
    sql, names = _resolved(text, fields)
    inputs = {name: fields[name] for name in names}
    example = ", ".join(f"{_EXAMPLES[kind]} AS {quoted(name)}" for name, kind in inputs.items()) or "1"
    rows = f"FROM (SELECT {example})"
    (plan,) = _serialized("plan", f"SELECT ({sql}\n) {rows}")["plans"]
    steps = [step["type"] for step in nodes_in(plan) if str(step.get("type")).startswith("LOGICAL_")]
    if steps != ["LOGICAL_PROJECTION", "LOGICAL_PROJECTION", "LOGICAL_DUMMY_SCAN"]:
        raise ValueError(_OF_OTHER_ROWS)
    check_size(plan["expressions"][0])
    for query, constant in trials_of(plan):
        _run(query, constant)
    kind = _type_of(f"SELECT ({sql}\n) {rows}")
    if is_condition and kind != "boolean":
        raise ValueError(f"a condition is true or false, and this is {kind}. Compare it with something.")
    # In a CASE, AND and OR stop at the first operand that settles them, so it can guard the next.
    sql = f"CASE WHEN ({sql}\n) THEN true ELSE false END" if is_condition else f"({sql}\n)::{SQL_TYPES[kind]}"
    _run(f"SELECT TRY({sql}) IS NULL {rows}")  # finds what would fail on every row, such as a time zone
    return RowExpression(printable(" ".join(text.split())[:80]), sql, kind, inputs, meaning_of_text(text))


def meaning_of_text(text: str) -> str:
    """Names stored state, so it does not go through DuckDB, whose spelling may change with its version."""
    tokens = (token["text"] or (token["other"] or "").lower() for token in _TOKEN.finditer(text))
    return " ".join(filter(None, tokens))


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def first_sentence(error: object) -> str:
    """Of DuckDB's message, with its suggestion, but not its lists of candidates or its copy of the query."""
    message = re.split(r"\n\s*(?:Candidate|LINE|\n)", str(error))[0]
    return printable(" ".join(message.split())[:300])


def _resolved(text: str, fields: Collection[str]) -> tuple[str, list[str]]:
    """With quotes around names such as user.id, which SQL would take for a table's column."""
    nodes = [node for node in nodes_in(_parsed(text)) if "class" in node]
    lambdas = [node["lhs"] for node in nodes if node["class"] == "LAMBDA"]
    parameters = {name.lower() for node in nodes_in(lambdas) for name in node.get("column_names", ())}
    sql, names, dotted = (_SELECT + text).encode(), [], {}
    for node in nodes:
        if node["class"] not in _SCALAR_PARTS:
            is_of_rows = node["class"] in ("WINDOW", "SUBQUERY")
            raise ValueError(_OF_OTHER_ROWS if is_of_rows else "name each field, with no *, # or ?.")
        if node["class"] != "COLUMN_REF":
            check_fixed(node, unfixed_names(_database()))
        if node["class"] == "FUNCTION":
            owner = ".".join(node["qualified_name"]["path"][:-1])
            names.append(_field_named(owner, fields))  # as in url.lower()
        elif node["class"] == "COLUMN_REF":
            parts = node["column_names"]
            names.append(field := _field_named(".".join(parts), fields))
            if field is None:
                check_fixed(node, unfixed_names(_database()))
                if parts[0].lower() not in parameters:
                    advice = " A text goes in single quotes." * (quoted(parts[0]) in text)
                    raise ValueError(unknown("field", ".".join(parts), fields) + advice)
            elif len(parts) > 1:
                dotted[node["query_location"], node["query_location_length"]] = field
    for (start, length), field in sorted(dotted.items(), reverse=True):
        sql = sql[:start] + quoted(field).encode() + sql[start + length :]
    return sql.decode().removeprefix(_SELECT), list(dict.fromkeys(filter(None, names)))


def _field_named(name: str, fields: Collection[str]) -> str | None:
    found = [field for field in fields if field.lower() == name.lower()]
    if len(found) > 1:
        raise ValueError(f'SQL cannot tell "{found[0]}" from "{found[1]}". Rename one, with `paths`.')
    return found[0] if found else None


def _parsed(text: str) -> Node:
    if len(text) > _LONGEST:
        raise ValueError(f"an expression has at most {_LONGEST:,} characters.")
    if not meaning_of_text(text):
        raise ValueError("the expression is empty.")
    first, *others = (statement["node"] for statement in _serialized("sql", _SELECT + text)["statements"])
    is_bare = set(first) <= _BARE_SELECT and first["from_table"]["type"] == "EMPTY"
    if others or not is_bare or len(first["select_list"]) > 1 or "alias" in first["select_list"][0]:
        raise ValueError("write one expression, with no name or clause after it.")
    expression: Node = first["select_list"][0]
    return expression


def _serialized(what: Literal["sql", "plan"], query: str) -> Node:
    options = "skip_null := true, skip_empty := true" + (", optimize := false" if what == "plan" else "")
    tree: Node = json.loads(_run(f"SELECT json_serialize_{what}(?, {options})", query))
    if tree["error"]:
        place = int(tree.get("position", -1)) - len(_SELECT) + 1 if what == "sql" else 0
        message = first_sentence(tree["error_message"])
        raise ValueError(f"{message} (character {place})" if place > 0 else message)
    return tree


def _type_of(query: str) -> FieldType:
    sql_type = _database().cursor().sql(query).types[0]
    for pattern, kind in _FIELD_TYPES.items():
        if re.fullmatch(pattern, sql_type.id.upper()):
            return kind
    raise ValueError(
        f"this gives {printable(str(sql_type))}, and a field is text, a number, an integer or a boolean. "
        "Take one part of it, or cast it."
    )


def _run(query: str, *parameters: str) -> str:
    import duckdb

    try:
        return str(_database().cursor().execute(query, parameters).fetchall()[0][0])
    except duckdb.Error as error:
        raise ValueError(first_sentence(error)) from None


@cache
def _database() -> "DuckDBPyConnection":
    return locked_connection()

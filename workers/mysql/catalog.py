"""The streams as MySQL's catalog shows tables."""

from threading import Event
from typing import Any

import pyarrow as pa
from mysql_mimic.constants import INFO_SCHEMA
from sqlglot import exp

from sketchwood.schemas.errors import SketchwoodError, unknown
from sketchwood.schemas.expressions import SQL_TYPES
from sketchwood.schemas.parameters import Parameters
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.schemas.stream import Stream
from sketchwood.workers.sql.database import open_database
from sketchwood.workers.sql.spelling import respelled
from sketchwood.workers.sql.syntax import Node, function_name, parse, substituted, text_of
from sketchwood.workers.sql.tree import types_of

_TYPES = {
    "text": "varchar(16383)",
    "number": "double",
    "integer": "bigint",
    "boolean": "tinyint(1)",
    "time": "datetime(6)",
}
_OWN_TYPES = SQL_TYPES | {"time": "TIMESTAMPTZ"}
_SIZES = {
    "text": {"character_maximum_length": 16383, "character_octet_length": 65532},
    "number": {"numeric_precision": 22},
    "integer": {"numeric_precision": 19, "numeric_scale": 0},
    "boolean": {"numeric_precision": 3, "numeric_scale": 0},
    "time": {"datetime_precision": 6},
}
_CHARSET, _COLLATION = "utf8mb4", "utf8mb4_bin"


def reads_catalog(statement: Node) -> bool:
    return any(table.db.lower() in INFO_SCHEMA for table in statement.find_all(exp.Table))


def ask_catalog(pipeline: Pipeline, statement: Node, parameters: Parameters, stop: Event) -> pa.Table:
    with open_database(stop) as database, database.scratch():

        def lent(node: Node) -> Node:
            if not isinstance(node, exp.Table) or (tables := INFO_SCHEMA.get(node.db.lower())) is None:
                return node
            if (name := node.name.lower()) not in tables:
                raise SketchwoodError(f"{node.db}: {unknown('table', name, tables)}")
            schema = pa.schema(
                {c: pa.string() if t == "TEXT" else pa.int64() for c, t in tables[name].items()}
            )
            rows = database.lend(pa.Table.from_pylist(_rows(pipeline, name), schema))
            return parse(f"SELECT * FROM {rows}").subquery(exp.to_identifier(node.alias_or_name))

        statement = _without_having(statement.transform(lent))
        for each in statement.find_all(exp.Anonymous):
            if function_name(each) == "upper":  # which JDBC's driver gives numbers
                each.set("expressions", [exp.cast(part, "TEXT") for part in each.expressions])
        return database.run(text_of(respelled(statement, "1970-01-01", parameters)))


def with_probes_empty(pipeline: Pipeline, statement: Node) -> Node:
    """Tools learn a query's columns by asking for no rows, which needs no rollup."""
    limit = statement.args.get("limit")
    wants_none = limit is not None and limit.expression == exp.Literal.number(0)
    own_names = {each.alias for each in statement.find_all(exp.CTE)}
    for table in list(statement.find_all(exp.Table)):
        where = table.parent_select and table.parent_select.args.get("where")
        is_probe = wants_none or (where and text_of(where.this) in ("1 <> 1", "1 = 0", "0 = 1", "FALSE"))
        if is_probe and table.name in pipeline.streams.keys() - own_names:
            kinds = types_of(pipeline.stream(table.name)).items()
            nulls = (
                exp.cast(exp.Null(), _OWN_TYPES[kind], dialect="duckdb").as_(n, True) for n, kind in kinds
            )
            table.replace(exp.select(*nulls).limit(0).subquery(exp.to_identifier(table.alias_or_name)))
    return statement


def definition_of(stream: Stream) -> str:
    lines = (f"  {_quoted(name)} {_TYPES[kind]} DEFAULT NULL" for name, kind in types_of(stream).items())
    columns = ",\n".join(lines)
    return f"CREATE TABLE {_quoted(stream.name)} (\n{columns}\n) ENGINE=InnoDB DEFAULT CHARSET={_CHARSET}"


def _without_having(select: Node) -> Node:
    """With no groups, MySQL's HAVING filters the result's own columns. JDBC's driver relies on that."""
    if select.args.get("group") or not (having := select.args.get("having")):
        return select
    outputs = {each.alias.lower(): each.this for each in select.expressions if isinstance(each, exp.Alias)}
    select.set("having", None)
    return select.where(
        substituted(having.this, lambda node: isinstance(node, exp.Column) and outputs.get(node.name.lower()))
    )


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _rows(pipeline: Pipeline, table: str) -> list[dict[str, Any]]:
    streams = [
        ({"table_catalog": "def", "table_schema": pipeline.name, "table_name": n}, s)
        for n, s in pipeline.streams.items()
    ]
    match table:
        case "schemata":
            defaults = {"default_character_set_name": _CHARSET, "default_collation_name": _COLLATION}
            return [{"catalog_name": "def", "schema_name": pipeline.name} | defaults]
        case "tables":
            return [own | {"table_type": "BASE TABLE", "table_comment": ""} for own, _ in streams]
        case "columns":
            return [
                own | _column(name, kind) | {"ordinal_position": position}
                for own, stream in streams
                for position, (name, kind) in enumerate(types_of(stream).items(), 1)
            ]
    return []


def _column(name: str, kind: str) -> dict[str, Any]:
    types = {"data_type": _TYPES[kind].partition("(")[0], "column_type": _TYPES[kind]}
    blank = dict.fromkeys(("column_key", "extra", "column_comment", "generation_expression"), "")
    text = {"character_set_name": _CHARSET, "collation_name": _COLLATION} if kind == "text" else {}
    return {
        "column_name": name,
        "is_nullable": "YES",
        "privileges": "select",
        **types,
        **blank,
        **text,
        **_SIZES[kind],
    }

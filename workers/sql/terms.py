"""Names an expression of one row: as a field, as the derived field that it matches, or by its SQL."""

import re
from collections.abc import Iterable
from functools import lru_cache

from sqlglot import exp

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.settings import FieldType
from sketchwood.schemas.stream import Stream
from sketchwood.workers.sql.database import Database
from sketchwood.workers.sql.spelling import UNBOUND, respelled
from sketchwood.workers.sql.syntax import Node, conjuncts, function_name, mapped, parse, substituted, text_of
from sketchwood.workers.sql.tree import FromItem, types_of

SQL_TYPES = {
    "text": "VARCHAR",
    "number": "DOUBLE",
    "integer": "BIGINT",
    "boolean": "BOOLEAN",
    "time": "TIMESTAMPTZ",
}
_KINDS: dict[str, FieldType] = {
    r"DOUBLE|FLOAT|DECIMAL.*": "number",
    r"U?[A-Z]*INT(EGER)?": "integer",
    "BOOLEAN": "boolean",
}
# A derived field has NULL for empty text. With a dot put before it, the text is never empty.
_DOT = exp.Literal.string(".")


@lru_cache(maxsize=1024)
def _parsed(text: str) -> Node:
    try:
        return respelled(parse(text), "", {})
    except SketchwoodError:  # DuckDB reads more than sqlglot does
        return exp.Var(this=text)


def is_time_cast(node: Node) -> bool:
    return isinstance(node, exp.Cast) and node.to.is_type(*exp.DataType.TEMPORAL_TYPES)


def typed_field(stream: Stream, field: str, stored: Node) -> Node:
    """A field that `derive` casts to a time, under its own name, is kept as text and queried as that time."""
    if (
        field in stream.derive
        and field in stream.declared
        and is_time_cast(cast := _parsed(stream.derive[field]))
    ):
        return exp.Cast(this=stored, to=cast.to)
    return stored


class StreamTerms:
    def __init__(self, database: Database, item: FromItem, stream: Stream) -> None:
        self._database, self.stream, self.types = database, stream, dict(types_of(stream))
        self.fields = dict(zip(item.columns, self.types, strict=True))
        self._definitions = {
            n.lower(): _parsed(t) for n, t in stream.derive.items() if n not in stream.declared
        }
        self._derived: dict[str, list[str]] = {}
        for name in (name for name in stream.derive if name.lower() in self._definitions):
            self._derived.setdefault(self.meaning(exp.column(name)), []).append(name)
        self._dotted: set[str] = set()

    def meaning(self, node: Node) -> str:
        """The same for expressions that differ only in derived fields, TRY, or the order of two operands."""

        def canonical(part: Node) -> Node:
            if isinstance(part, exp.Column):
                written = part.name if type(part.this) is str else ".".join(each.name for each in part.parts)
                name = self.fields.get(written, written)
                definition = self._definitions.get(name.lower())
                return canonical(definition) if definition else exp.column(name.lower(), quoted=True)
            if function_name(part) == "try":
                return canonical(part.expressions[0])
            if isinstance(part := mapped(part, canonical), exp.Add | exp.Mul | exp.EQ | exp.NEQ):
                left, right = sorted((part.this, part.expression), key=text_of)
                return type(part)(this=left, expression=right)
            return part

        return text_of(canonical(node))

    def conditions(self, where: str | None) -> set[str]:
        return set(map(self.meaning, conjuncts(_parsed(where)))) if where else set()

    def stored_as(self, node: Node) -> list[str]:
        """The fields that hold this expression's value."""
        if isinstance(node, exp.Column):
            return [self.fields[node.name]] if node.name in self.fields else []
        if not self._derived:
            return []
        dotted = self._derived.get(self.meaning(exp.DPipe(this=_DOT, expression=node)), [])
        self._dotted.update(dotted)
        return dotted + self._derived.get(self.meaning(node), [])

    def term(self, node: Node, kept: Iterable[str] = ()) -> str:
        """The best of those fields, or else the SQL of one to derive."""
        if fields := self.stored_as(node):
            return next((field for field in fields if field in kept), fields[0])
        is_dotted = self.may_be_empty(node)
        term, kind = self.sql(exp.DPipe(this=_DOT, expression=node) if is_dotted else node), self._type(node)
        self.types[term] = next((k for pattern, k in _KINDS.items() if re.fullmatch(pattern, kind)), "text")
        self._dotted.update([term] * is_dotted)
        return term

    def value(self, node: Node, term: str, stored: Node) -> Node:
        """The expression's value, from that of its term."""
        if isinstance(node, exp.Column):
            return stored
        if term in self._dotted:
            stored = exp.Substring(this=stored, start=exp.Literal.number(2))
        if self._type(node) == SQL_TYPES[self.types[term]]:
            return stored
        return exp.Cast(this=stored, to=exp.DataType.build(self._type(node), dialect="duckdb"))

    def is_dotted(self, term: str) -> bool:
        return term in self._dotted

    def is_ambiguous(self, node: Node, term: str) -> bool:
        """Whether NULL in the term may stand for empty text, or for what a division by zero gives."""
        if term in self._dotted:
            return False
        divisors = (part.expression for part in node.find_all(exp.Div))
        may_be_zero = any(not each.is_number and function_name(each) != "nullif" for each in divisors)
        return self.may_be_empty(node) or (may_be_zero and self.types[term] == "number")

    def may_be_empty(self, node: Node) -> bool:
        return not _is_never_empty(node) and self._type(node) == "VARCHAR"

    def sql(self, node: Node) -> str:
        def spelled(part: Node) -> Node | None:
            return exp.column(self.fields[part.name]) if isinstance(part, exp.Column) else None

        return UNBOUND.sub(r"\1", text_of(substituted(node, spelled)))

    def _type(self, node: Node) -> str:
        typed = ", ".join(
            f"NULL::{SQL_TYPES[self.types[field]]} AS {name}" for name, field in self.fields.items()
        )
        return str(self._database.value(f"typeof({text_of(node)}) FROM (SELECT {typed})"))


def _is_never_empty(node: Node) -> bool:
    if isinstance(node, exp.Case):
        return all(
            map(
                _is_never_empty,
                filter(None, [node.args.get("default"), *(b.args["true"] for b in node.args["ifs"])]),
            )
        )
    if isinstance(node, exp.DPipe):
        return any(map(_is_never_empty, node.iter_expressions()))
    if function_name(node) in ("lower", "upper", "coalesce"):
        return all(map(_is_never_empty, node.expressions))
    if function_name(node) == "nullif":
        return not node.expressions[1].name or _is_never_empty(node.expressions[0])
    return isinstance(node, exp.Column | exp.Null) or (isinstance(node, exp.Literal) and node.name != "")

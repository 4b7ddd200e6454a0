"""What is known of a stream's terms. A term is a field's name, or the SQL of an expression of one row."""

from collections.abc import Callable, Mapping

from sqlglot import exp, parse_one

from sketchwood.schemas.settings import FieldType
from sketchwood.schemas.stream import Stream
from sketchwood.workers.input.drafting.profile import words_of

FEW = 50  # values of a field that is better in `by` as it is, for any condition, than derived for one
_MOST_VALUES, _MOST_OF_AN_ID = 1_000, 100
_IDS = "id uid uuid guid key token hash user userid customer session visitor ip email url uri path referrer"
_IDS += " referer agent query sku invoice no order phone address message text description name"
_MEASURES = "latency duration elapsed time ms us millis seconds bytes size length amount price total cost"
_MEASURES += " revenue spent value seq offset at ts timestamp"
_WORDS_FOR_MANY = {*_IDS.split(), *_MEASURES.split()}
# These leave different values different, or nearly so.
_RENAMINGS = (
    *(exp.Column, exp.Identifier, exp.Literal, exp.Paren, exp.Cast, exp.DataType, exp.Coalesce, exp.Nullif),
    *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Neg, exp.Abs, exp.Ln, exp.Log, exp.Sqrt),
    *(exp.Lower, exp.Upper, exp.Trim, exp.Concat, exp.DPipe, exp.MD5),
)


class KnownTerms:
    """Judges by names and types, and by `count`, which gives a field's number of values if it can."""

    def __init__(self, stream: Stream, count: Callable[[str], int | None] = lambda field: None) -> None:
        self.stream = stream
        self.types: dict[str, FieldType] = dict(stream.fields)
        self._count = count
        self._spellings: dict[str, str] = {}
        self._counts: dict[str, int | None] = {}

    def meet(self, derived: Mapping[str, FieldType]) -> dict[str, str]:
        """Each of these expressions as it was first met, which may be as `b * a` for `a * b`."""
        self.types.update(derived)
        meanings = {term: str(tree_of(term).transform(_in_one_order)) for term in derived}
        return {term: self._spellings.setdefault(meaning, term) for term, meaning in meanings.items()}

    def is_field(self, term: str) -> bool:
        return term in self.stream.fields

    def fields_in(self, term: str) -> list[str]:
        """With the time, if the term reads it."""
        if self.is_field(term):
            return [term]
        spelled = {field.casefold(): field for field in self.stream.fields}
        names = (column.name for column in tree_of(term).find_all(exp.Column, bfs=False))
        return list(dict.fromkeys(spelled.get(name.casefold(), name) for name in names))

    def values(self, term: str) -> int | None:
        """How many it has, if that is known."""
        if term not in self._counts:
            is_boolean = self.types.get(term) == "boolean"
            self._counts[term] = 2 if is_boolean else self._count(term) if self.is_field(term) else None
        return self._counts[term]

    def has_few(self, term: str) -> bool:
        if not self.is_field(term) or self.has_many(term):
            return False
        if (values := self.values(term)) is None:
            return any(term in rollup.by for rollup in self.stream.rollups)
        return values <= FEW

    def has_many(self, term: str) -> bool:
        """Too many values for `by`."""
        if (values := self.values(term)) is None:
            is_grouped = any(term in rollup.by for rollup in self.stream.rollups)
            return not is_grouped and self._seems_to_have_many(term)
        return values > self.most_values(self._seems_to_have_many(term))

    def most_values(self, is_id: bool) -> int:
        """An id or a measure has ever more values, so it gets less benefit of the doubt."""
        return _MOST_OF_AN_ID if is_id else _MOST_VALUES

    def _seems_to_have_many(self, term: str) -> bool:
        if self.is_field(term) and term not in self.stream.derive:
            *others, last = words_of(term)
            is_label = last == "name" and bool(others) and others[-1] not in _WORDS_FOR_MANY
            return self.types[term] == "number" or (last in _WORDS_FOR_MANY and not is_label)
        tree = tree_of(self.stream.derive.get(term, term))
        if not all(isinstance(node, _RENAMINGS) and not _is_a_bin(node) for node in tree.walk()):
            return False
        fields = self.fields_in(tree.sql("duckdb"))
        return any(not self.is_field(field) or (field != term and self.has_many(field)) for field in fields)


def _is_a_bin(node: exp.Expr) -> bool:
    """As `(latency / 100)::INTEGER` and `shipped::DATE` are."""
    if not isinstance(node, exp.Cast):
        return False
    return node.to.is_type("DATE") or (
        node.to.is_type(*exp.DataType.INTEGER_TYPES) and bool(node.find(exp.Div))
    )


def tree_of(term: str) -> exp.Expr:
    return parse_one(term, dialect="duckdb")


def _in_one_order(node: exp.Expr) -> exp.Expr:
    if isinstance(node, exp.Add | exp.Mul | exp.EQ | exp.NEQ):
        left, right = sorted(
            (side.transform(_in_one_order) for side in (node.this, node.expression)), key=str
        )
        return type(node)(this=left, expression=right)
    return node

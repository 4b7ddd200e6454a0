"""Decimal marks and date orders that are ambiguous in one value, and are inferred from the whole file."""

import math
import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.stream import Stream
from sketchwood.workers.input.files.raw_rows import RawRows
from sketchwood.workers.input.records.columns import read_column
from sketchwood.workers.input.records.disguised import CURRENCY
from sketchwood.workers.input.records.epochs import likely_format
from sketchwood.workers.input.records.raw import Raw, python_values
from sketchwood.workers.input.records.rows import show
from sketchwood.workers.input.records.times import OPEN_ORDER, time_rule
from sketchwood.workers.input.records.values import means_missing, to_number

_SPACES = " '’\u00a0\u202f"  # group thousands whatever the decimal mark
_GAP = "[ \u00a0\u202f]*"
_FIGURE = rf"[-+−(]?(?:[.,]?\d[\d.,{_SPACES}]*|-{_GAP})[-)]?"  # accountants write a dash for no amount
_AMOUNT = rf"^ *(?:[-+−(]?(?:{CURRENCY}){_GAP}{_FIGURE}|{_FIGURE}{_GAP}(?:{CURRENCY})[-)]?) *$"
_TOTAL = re.compile(r"\W*(grand )?(totals?|totale|totaal|sum|summe|gesamt|合計|合计|итого)\b", re.IGNORECASE)
_OTHER_MARK = {".": ",", ",": "."}


class Numbers:
    """Rewrites a CSV file's numbers as JSON would spell them."""

    def __init__(self, fields: Iterable[str] | None, mark: str | None, separator: str) -> None:
        self._fields = None if fields is None else list(fields)
        self._mark = mark
        self._separator = separator
        self._is_first_block = True
        self._currencies: dict[str, str] = {}  # by field

    def standardize(self, rows: RawRows) -> None:
        if self._fields is None:
            self._fields = [field for field, texts in rows.columns.items() if _look_like_numbers(texts)]
        fields = [field for field in self._fields if field in rows.columns]
        for field in fields:
            rows.columns[field] = _with_plain_signs(self._without_currency(rows, field))
        self._mark = self._mark or self._settle(rows, fields)
        mark = self._mark or "."
        for field in fields:
            texts = rows.columns[field]
            if _holds_any(texts, f",{_SPACES}" if mark == "." else f".,{_SPACES}"):
                plain = pc.replace_substring_regex(texts, f"[{_OTHER_MARK[mark]}{_SPACES}]", "")
                fits = pc.match_substring_regex(texts, _written_with(mark))
                rows.columns[field] = pc.if_else(fits, pc.replace_substring(plain, mark, "."), texts)
        if self._is_first_block and rows.size > 2 and _is_total(rows, fields):
            rows.problems[rows.size - 1] = "the row is the total of those above it"
        self._is_first_block = False

    def _without_currency(self, rows: RawRows, field: str) -> pa.Array:
        amounts, signs = split_amounts(rows.columns[field])
        for sign in pc.unique(signs).drop_null().to_pylist():
            if self._currencies.setdefault(field, sign) != sign:
                raise SketchwoodError(
                    f"line {rows.source_of(pc.index(signs, sign).as_py())[0]}: {field} has amounts in "
                    f"{self._currencies[field]} and in {sign}, which do not add up. "
                    "Convert them, or declare the field as text and derive the number and its currency."
                )
        return amounts

    def _settle(self, rows: RawRows, fields: list[str]) -> str | None:
        votes = {".": 0, ",": 0}
        doubt = None
        for field in fields:
            texts: pa.Array = rows.columns[field]
            if not _holds_any(texts, ".,"):
                continue
            point, comma = (pc.match_substring_regex(texts, _written_with(mark)) for mark in ".,")
            votes["."] += pc.and_not(point, comma).true_count
            votes[","] += pc.and_not(comma, point).true_count
            if self._separator != ";":  # 1.234 is ambiguous only in a semicolon-separated file
                votes["."] += pc.and_(pc.and_(point, comma), pc.match_substring(texts, ".")).true_count
            marked = pc.match_substring_regex(texts, "[.,]")
            if doubt is None and (row := pc.index(pc.and_(pc.and_(point, comma), marked), True).as_py()) >= 0:
                doubt = f"line {rows.source_of(row)[0]}: {field} {show(texts[row].as_py())}"
        if any(votes.values()):
            return max(votes, key=votes.__getitem__)
        if doubt:
            raise SketchwoodError(
                f"{doubt} is ambiguous: the mark may start decimals or group thousands. "
                "Say which mark starts decimals: --decimal . or --decimal ,"
            )
        return None


def _is_total(rows: RawRows, fields: list[str]) -> bool:
    """Whether the last row says that it is a total, and has a column's sum."""
    if not _TOTAL.match(rows.source_of(rows.size - 1)[1]):
        return False
    columns = (to_number(rows.columns[field]) for field in fields)
    pairs = ((column[-1].as_py(), pc.sum(column[:-1]).as_py()) for column in columns)
    return any(last and above and math.isclose(last, above, abs_tol=0.01) for last, above in pairs)


def split_amounts(texts: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The texts without a currency sign, and those signs."""
    beside_digits = bytes(texts.buffers()[2] or b"").translate(None, b"0123456789.,+-")
    if not pc.match_substring_regex(pa.array([beside_digits]).view(pa.string()), CURRENCY).true_count:
        return texts, pa.nulls(0, pa.string())
    is_amount = pc.match_substring_regex(texts, _AMOUNT)
    amounts = texts.filter(is_amount)
    signs = pc.extract_regex(amounts, f"(?P<sign>{CURRENCY})").field(0)
    bare = pc.utf8_trim_whitespace(pc.replace_substring_regex(amounts, f"{_GAP}(?:{CURRENCY}){_GAP}", ""))
    return (
        pc.replace_with_mask(texts, is_amount, bare),
        pc.replace_with_mask(pa.nulls(len(texts), pa.string()), is_amount, signs),
    )


def _with_plain_signs(texts: pa.Array) -> pa.Array:
    """Accounts write -5 as (5) or 5-, and typesetters with a longer dash."""
    if _holds_any(texts, "(−") or (_holds_any(texts, "-") and pc.ends_with(texts, "-").true_count):
        return pc.replace_substring_regex(texts, r"^(?:\(([\d.,]+)\)|([\d.,]+)-|−([\d.,]+))$", r"-\1\2\3")
    return texts


def _written_with(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{_OTHER_MARK[mark]}{_SPACES}]\d{{3}})+"
    return rf"^\s*[+-]?(({grouped}|\d+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?\s*$"


def _look_like_numbers(texts: pa.Array) -> bool:
    texts, signs = split_amounts(texts)
    if pc.count_distinct(signs).as_py() > 1:
        return False
    numbers = pc.match_substring_regex(_with_plain_signs(texts), "|".join(map(_written_with, ".,")))
    return bool(numbers.true_count > 0.9 * means_missing(texts).false_count)


def _holds_any(texts: pa.Array, characters: str) -> bool:
    data = bytes(texts.buffers()[2] or b"")
    return any(c.encode() in data for c in characters if c.isascii() or not data.isascii())


def spaced_twin(texts: pa.Array) -> str | None:
    """A value that only stray or non-breaking spaces set apart from another."""
    if not _holds_any(texts, " \u00a0"):
        return None
    distinct = pc.unique(texts)
    plain = pc.utf8_trim(pc.replace_substring(distinct, "\u00a0", " "), " ")
    twins = distinct.filter(pc.and_(pc.not_equal(plain, distinct), pc.is_in(plain, distinct)))
    return str(twins[0]) if len(twins) else None


def without_stray_spaces(field: str) -> str:
    return f"trim(replace({field}, chr(160), ' '))"


def has_open_dates(times: Raw) -> bool:
    """Whether most are like 01/02/2024. A few among other spellings are just bad rows."""
    texts = _texts(times)
    if not len(texts) or not pc.match_substring_regex(texts[:: len(texts) // 100 + 1], OPEN_ORDER).true_count:
        return False
    written = pc.binary_length(texts).cast(pa.bool_()).true_count
    return bool(2 * pc.match_substring_regex(texts, OPEN_ORDER).true_count > written)


def date_order(blocks: Iterable[Raw]) -> str | None:
    """Inferred from the first days above 12. Dates with two-digit years stay ambiguous."""
    for times in blocks:
        texts = _texts(times)
        day, month = r"(1[3-9]|2\d|3[01])", r"(0?[1-9]|1[0-2])"
        patterns = {"day-first": f"{day}[/-]{month}", "month-first": f"{month}[/-]{day}"}
        shown = [
            order
            for order, pattern in patterns.items()
            if pc.match_substring_regex(texts, rf"^\s*{pattern}[/-]\d{{4}}\b").true_count
        ]
        if shown:
            return shown[0] if len(shown) == 1 else None
    return None


def numeric_date_format(times: Raw) -> str | None:
    """The likely format of times that cannot be read without one, such as 20240131 or 45322.5."""
    glance = times[:: len(times) // 100 + 1]
    values, unfit = read_column(glance, time_rule(Stream(name="", topic="", fields={})))
    formats = {likely_format(str(value)) for value in unfit.values()}
    return formats.pop() if len(formats) == 1 and values.null_count == len(values) else None


def first_open_date(rows: RawRows, field: str) -> str:
    texts = _texts(rows.columns[field])
    row = pc.index(pc.match_substring_regex(texts, OPEN_ORDER), True).as_py()
    return f"line {rows.source_of(row)[0]}: {field} {show(texts[row].as_py())}"


def _texts(raw: Raw) -> pa.Array:
    if not isinstance(raw, pa.Array):
        return pa.array([each if isinstance(each, str) else None for each in python_values(raw)], pa.string())
    is_text = raw.type in (pa.string(), pa.large_string())
    return raw.cast(pa.string()) if is_text else pa.array([], pa.string())

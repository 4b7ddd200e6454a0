"""What a sample shows of each column: its type and its variety."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from sketchwood.schemas.settings import FieldType
from sketchwood.workers.input.drafting.sample import InputSample
from sketchwood.workers.input.files.spellings import spaced_twin, split_amounts, without_stray_spaces
from sketchwood.workers.input.records.columns import read_column
from sketchwood.workers.input.records.disguised import without_currency
from sketchwood.workers.input.records.raw import Raw, python_values
from sketchwood.workers.input.records.rows import show
from sketchwood.workers.input.records.values import RULES, may_be_rounded

_ID_WORDS = {"id", "uid", "uuid", "no", "key", "code", "zip", "sku", "user", "userid", "customer", "session"}
# A whole number in a column of such a name stands for a thing, and is no quantity.
_CODE_WORDS = {
    *("account", "branch", "card", "category", "channel", "city", "client", "country", "department", "dept"),
    *("device", "district", "invoice", "item", "mcc", "merchant", "order", "phone", "postcode", "product"),
    *("region", "sensor", "shop", "site", "station", "store", "supplier", "tenant", "terminal", "type"),
    *("vendor", "zipcode"),
}
MOSTLY = 0.9
MOST_CATEGORIES = 500


@dataclass(frozen=True)
class Profile:
    path: str
    type: FieldType
    values: pa.Array
    distinct: int
    unfit: int
    is_id: bool
    may_be_code: bool = False  # whole numbers, which may stand for things
    cleaning: Callable[[str], str] | None = None  # from the name of a text field, an expression for it

    @property
    def present(self) -> int:
        return int(len(self.values) - self.values.null_count)

    @property
    def example(self) -> str:
        return show(self.values.drop_null()[0].as_py())


def profile_of(path: str, sample: InputSample, *, is_queried: bool = False) -> Profile:
    """A column that queries use keeps the type that it has in its source."""
    raw, last_word = sample.columns[path], words_of(path)[-1]
    is_id = last_word in _ID_WORDS
    texts = read_column(raw, RULES["text"]).values
    kind = _type_of(raw, texts.drop_null(), is_id)
    if currency := _currency_of(texts.drop_null()) if kind == "text" else None:
        cleaning = partial(without_currency, sign=currency[0], decimal_mark=currency[1])
        return Profile(path, "number", texts, pc.count_distinct(texts).as_py(), 0, False, cleaning=cleaning)
    is_whole = kind == "integer"
    is_code = is_whole and (is_id or last_word in _CODE_WORDS) and not is_queried
    if is_code and not pc.match_substring(texts, ".").true_count:  # pandas writes 17 as 17.0 beside a gap
        kind = "text"
    elif is_whole and sample.has_schema and not is_id:
        kind = "number" if any(isinstance(value, float) for value in python_values(raw[:1000])) else kind
    values, unfit = read_column(raw, RULES[kind])
    distinct = pc.count_distinct(values).as_py()
    if (
        kind == "integer"
        and not (is_id or is_code or sample.is_everything or sample.has_schema)
        and distinct > 31
    ):
        numbers = read_column(raw, RULES["number"]).values
        if not may_be_rounded(numbers):
            kind, values = "number", numbers  # a fraction may come later
    profile = Profile(path, kind, values, distinct, len(unfit), is_id, is_whole and kind != "text")
    if kind == "text" and distinct <= MOST_CATEGORIES and not is_queried and spaced_twin(values):
        return replace(profile, cleaning=without_stray_spaces)
    return profile


def _currency_of(texts: pa.Array) -> tuple[str, str] | None:
    """The one sign and the decimal mark of amounts of money, if the texts show both."""
    amounts, signs = split_amounts(texts)
    marks = [mark for mark in ".," if pc.match_substring_regex(amounts, rf"[{mark}]\d\d?\)?$").true_count]
    if not marks and not pc.match_substring_regex(amounts, "[.,]").true_count:
        marks = ["."]
    found = pc.unique(signs).drop_null().to_pylist()
    is_money = len(found) == len(marks) == 1 and signs.is_valid().true_count >= MOSTLY * len(texts)
    return (found[0], marks[0]) if is_money else None


def _type_of(raw: Raw, texts: pa.Array, is_id: bool) -> FieldType:
    if not len(texts):
        return "text"
    if pc.is_in(pc.ascii_lower(texts), pa.array(["true", "false"])).false_count == 0:
        return "boolean"
    # As numbers, 007 would lose its zeros and a long id its last digits.
    if pc.match_substring_regex(texts, r"^(\+?0\d+|\+\d{7,})$").true_count:
        return "text"
    numbers, not_numbers = read_column(raw, RULES["number"])
    count = len(numbers) - numbers.null_count
    if count and not len(read_column(raw, RULES["integer"]).unfit):
        return "integer"
    # A few words among decimals are bad values. Among integers they more likely mean a column of codes.
    fractions = pc.not_equal(numbers, pc.floor(numbers)).true_count
    return "number" if fractions and not is_id and count >= MOSTLY * (count + len(not_numbers)) else "text"


def words_of(path: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", path)] or [""]

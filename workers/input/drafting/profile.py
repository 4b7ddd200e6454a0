"""What a sample shows of each column: its type and its variety."""

import re
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from sketchwood.schemas.settings import FieldType
from sketchwood.workers.input.records.columns import read_column
from sketchwood.workers.input.records.raw import Raw
from sketchwood.workers.input.records.rows import show
from sketchwood.workers.input.records.values import RULES, may_be_rounded

_ID_WORDS = {"id", "uid", "uuid", "no", "key", "code", "zip", "sku", "user", "userid", "customer", "session"}
MOSTLY = 0.9


@dataclass(frozen=True)
class Profile:
    path: str
    type: FieldType
    values: pa.Array
    distinct: int
    unfit: int
    is_id: bool

    @property
    def present(self) -> int:
        return int(len(self.values) - self.values.null_count)

    @property
    def example(self) -> str:
        return show(self.values.drop_null()[0].as_py())


def profile_of(path: str, raw: Raw, is_everything: bool) -> Profile:
    is_id = words_of(path)[-1] in _ID_WORDS
    kind = _type_of(raw, is_id)
    values, unfit = read_column(raw, RULES[kind])
    distinct = pc.count_distinct(values).as_py()
    if kind == "integer" and not (is_id or is_everything) and distinct > 31:
        numbers = read_column(raw, RULES["number"]).values
        if not may_be_rounded(numbers):
            kind, values = "number", numbers  # a fraction may come later
    return Profile(path, kind, values, distinct, len(unfit), is_id)


def _type_of(raw: Raw, is_id: bool) -> FieldType:
    texts = read_column(raw, RULES["text"]).values.drop_null()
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

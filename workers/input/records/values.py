"""What a value means in a field of each type.

Each function takes a column of text, int64, float64 or booleans, and gives null where a value does not fit.
"""

from collections.abc import Callable
from math import isfinite
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sketchwood.schemas.settings import LONGEST_TEXT, FieldType

# These mean "missing" in all but text fields, where "NA" may be Namibia.
NO_VALUE = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "nil", "\\n", "-", "?")

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_ZERO = pa.scalar(0.0)
_EXACT_FLOATS = 2.0**53
_FALSE_THEN_TRUE = ("false", "true", "f", "t", "no", "yes", "n", "y", "0", "1", "0.0", "1.0")


class Rule(NamedTuple):
    convert: Callable[[pa.Array], pa.Array]
    expected: str  # ends the sentence "... is not"
    takes_timestamps: bool = False


def to_text(values: pa.Array) -> pa.Array:
    if values.type == pa.float64():
        return pc.coalesce(to_integer(values).cast(pa.string()), to_number(values).cast(pa.string()))
    if values.type != pa.string():
        return values.cast(pa.string())
    lengths = pc.binary_length(values)
    if (
        values.null_count == len(values)
        or 0 < pc.min(lengths).as_py() <= pc.max(lengths).as_py() <= LONGEST_TEXT
    ):
        return values
    return only(values, pc.and_(pc.greater(lengths, 0), pc.less_equal(lengths, LONGEST_TEXT)))


def to_number(values: pa.Array) -> pa.Array:
    if values.type == pa.bool_():
        return pa.nulls(len(values), pa.float64())
    if values.type == pa.string():
        try:
            values = values.cast(pa.float64())
        except pa.ArrowInvalid:
            values = cast_matching(pc.utf8_trim_whitespace(_narrowed(values)), _NUMBER, pa.float64())
    numbers = pc.add(values.cast(pa.float64(), safe=False), _ZERO)  # -0.0 and 0.0 are one value
    return numbers if isfinite(pc.sum(numbers, min_count=0).as_py()) else only(numbers, pc.is_finite(numbers))


def _narrowed(texts: pa.Array) -> pa.Array:
    """East Asian keyboards type digits at full width."""
    if pc.string_is_ascii(texts).false_count == 0:
        return texts
    is_wide = pc.match_substring_regex(texts, r"^[\x{ff0b}-\x{ff19}\x{3000} -~]+$")
    return pc.if_else(is_wide, pc.utf8_normalize(texts, "NFKC"), texts)


def to_integer(values: pa.Array) -> pa.Array:
    if values.type == pa.int64():
        return values
    numbers = to_number(values).to_numpy(zero_copy_only=False)
    large = np.abs(numbers) >= _EXACT_FLOATS  # as floats, these may have lost digits
    whole = (numbers == np.floor(numbers)) & ~large
    integers = pa.array(np.where(whole, numbers, 0).astype(np.int64), mask=~whole)
    if values.type != pa.string() or not large.any():
        return integers
    digits = only(values, pa.array(large))
    try:
        return pc.coalesce(integers, digits.cast(pa.int64()))
    except pa.ArrowInvalid:
        digits = pc.replace_substring_regex(
            pc.utf8_trim_whitespace(digits), r"^\+?(-?)0*(\d+)(\.0*)?$", r"\1\2"
        )
        return pc.coalesce(integers, cast_matching(digits, r"^-?\d{1,19}$", pa.int64()))


def may_be_rounded(numbers: pa.Array) -> bool:
    """Whether some are so large that different integers become one float."""
    return bool(pc.greater_equal(pc.abs(numbers), _EXACT_FLOATS).true_count)


def to_boolean(values: pa.Array) -> pa.Array:
    if values.type == pa.bool_():
        return values
    spelling = pc.index_in(folded(to_text(values)), pa.array(_FALSE_THEN_TRUE))
    return pc.bit_wise_and(spelling, 1).cast(pa.bool_())


RULES: dict[FieldType, Rule] = {
    "text": Rule(to_text, "text of at most 64 KiB"),
    "number": Rule(to_number, "a number"),
    "integer": Rule(to_integer, "an integer"),
    "boolean": Rule(to_boolean, "true or false"),
}
ARROW_TYPES: dict[FieldType, pa.DataType] = {
    "text": pa.string(),
    "number": pa.float64(),
    "integer": pa.int64(),
    "boolean": pa.bool_(),
}


def means_missing(values: pa.Array) -> pa.Array:
    """Of values that did not convert, those that stand for no value."""
    if values.type == pa.string():
        return pc.or_(values.is_null(), pc.is_in(folded(values), pa.array(NO_VALUE)))
    return values.is_null(nan_is_null=True)


def folded(texts: pa.Array) -> pa.Array:
    return pc.ascii_lower(pc.utf8_trim_whitespace(texts))


def only(values: pa.Array, wanted: pa.Array) -> pa.Array:
    """The values with null in place of those not wanted."""
    return pc.if_else(wanted, values, pa.scalar(None, values.type)) if wanted.false_count else values


def cast_matching(texts: pa.Array, pattern: str, to: pa.DataType) -> pa.Array:
    """Cast what can be. One bad value makes Arrow refuse all, so the pattern first removes most such."""
    return _cast_by_halves(only(texts, pc.match_substring_regex(texts, pattern)), to)


def _cast_by_halves(texts: pa.Array, to: pa.DataType) -> pa.Array:
    try:
        return texts.cast(to)
    except pa.ArrowInvalid:
        if len(texts) == 1:
            return pa.nulls(1, to)
    half = len(texts) // 2
    return pa.concat_arrays([_cast_by_halves(texts[:half], to), _cast_by_halves(texts[half:], to)])

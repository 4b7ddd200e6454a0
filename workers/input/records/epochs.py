"""Times written as numbers: epochs, counts of days, and dates with no separators."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sketchwood.algorithms.core.columns import integers_of, present_in
from sketchwood.schemas.stream import DAY_NUMBERS
from sketchwood.workers.input.records.values import only, to_number

EARLIEST = -62_135_596_800_000_000  # the start of year 1
LATEST = 253_402_300_799_999_999  # the end of year 9999

_UNITS = ("s", "ms", "us", "ns", "d")
_MICROSECONDS = np.array([1_000_000, 1_000, 1, 1, 86_400_000_000])
_UNIT_STARTS = np.array([1e11, 1e14, 1e17])  # as the smaller unit, each is in March 1973
_PLAUSIBLE = (315_532_800 * 10**6, 4_133_980_800 * 10**6)  # 1980 to 2100
# 1982 to 2030. Epochs just outside start with the digits 19 to 39, as compact dates can.
_BEYOND_DOUBT = (400_000_000 * 10**6, 1_900_000_000 * 10**6)

_DIGITS = {
    "%Y": r"(19|20)\d\d",
    "%y": r"\d\d",
    "%m": "(0[1-9]|1[0-2])",
    "%d": r"(0[1-9]|[12]\d|3[01])",
    "%H": r"([01]\d|2[0-3])",
    "%M": r"[0-5]\d",
    "%S": r"[0-5]\d",
    "%f": r"\d{3}(\d{3})?",
}
_DATES = ("%Y%m%d", "%d%m%Y", "%m%d%Y", "%y%m%d", "%d%m%y", "%m%d%y")
_CLOCKS = ("", "%H", "%H%M", "%H%M%S", "%H%M%S%f")
# For each strptime pattern of digits alone, a regular expression of what it takes.
COMPACT_DATES = {
    pattern: "^" + "".join(map(_DIGITS.__getitem__, re.findall("%.", pattern))) + "$"
    for pattern in ("%Y%m", *(date + clock for date in _DATES for clock in _CLOCKS))
}
_ANY_COMPACT_DATE = "|".join(COMPACT_DATES.values())
_DAY_NUMBER = {DAY_NUMBERS: r"^[3-5]\d{4}([.,]\d+)?$"}
_LIKELY_FORMATS = {name: re.compile(digits) for name, digits in (_DAY_NUMBER | COMPACT_DATES).items()}


def in_range(times: pa.Array) -> pa.Array:
    micros = integers_of(times)
    return only(times, pa.array((micros >= EARLIEST) & (micros <= LATEST)))


def to_microseconds(epochs: pa.Array, unit: str | None) -> pa.Array:
    """With no unit given, the unit of each value is inferred from its magnitude."""
    counts = (epochs.fill_null(0) if epochs.null_count else epochs).to_numpy()
    sizes = np.abs(counts.astype(np.float64))
    units = _UNITS.index(unit) if unit else np.searchsorted(_UNIT_STARTS, sizes, side="right")
    if (nanoseconds := np.equal(units, _UNITS.index("ns"))).any():
        counts = np.where(nanoseconds, counts // 1000, counts)
    fits = present_in(epochs) & (np.abs(counts.astype(np.float64)) <= 2 * LATEST / _MICROSECONDS[units])
    micros = np.where(fits, counts, 0) * _MICROSECONDS[units]
    return pa.array(np.round(micros).astype(np.int64), mask=None if fits.all() else ~fits)


def unmistakable(times: pa.Array, written: pa.Array) -> pa.Array:
    """Of epochs with an inferred unit, null out those that may be a compact date or some other number."""
    micros = integers_of(times)
    sure = (micros >= _BEYOND_DOUBT[0]) & (micros < _BEYOND_DOUBT[1])
    if not sure.all():
        rows = np.flatnonzero(~sure & (micros >= _PLAUSIBLE[0]) & (micros < _PLAUSIBLE[1]))
        if (numbers := written.take(rows)).type != pa.int64():
            numbers = pc.floor(to_number(numbers)).cast(pa.int64())
        sure[rows] = ~np.asarray(pc.match_substring_regex(numbers.cast(pa.string()), _ANY_COMPACT_DATE))
    if written.type == pa.string():  # nobody pads an epoch, but a date may start with a zero
        sure &= ~pc.starts_with(written, "0").fill_null(False).to_numpy(zero_copy_only=False)
    return only(times, pa.array(sure))


def likely_format(number: str) -> str | None:
    """The `time_format` that a number such as 20240131 or 45322.5 suggests."""
    return next((name for name, digits in _LIKELY_FORMATS.items() if digits.match(number)), None)

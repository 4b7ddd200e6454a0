"""Event times, as microseconds since the epoch in UTC."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from sketchwood.algorithms.core.columns import integers_of
from sketchwood.schemas.stream import DATE_ORDERS, DAY_NUMBERS, Stream
from sketchwood.workers.input.records.date_parsers import parse_by_pattern, parse_spelled_out
from sketchwood.workers.input.records.epochs import COMPACT_DATES, in_range, to_microseconds, unmistakable
from sketchwood.workers.input.records.values import Rule, cast_matching, only, to_integer, to_number, to_text

OPEN_ORDER = r"^\s*(\d\d?)[/-](\d\d?)[/-](\d{4}|\d\d)\b"  # 01/02/2024: January or February?

_LOCAL = pa.timestamp("us")
_ZONED = pa.timestamp("us", "UTC")
_DAY_NUMBER_OF_1970 = 25_569
_MINUTE = 60_000_000

_DATE = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"
_CLOCK = r"[T ]([01]\d|2[0-3])(:[0-5]\d(:[0-5]\d(\.\d{1,6})?)?)?"
_ISO_LOCAL = f"^{_DATE}({_CLOCK})?$"
_ISO_ZONED = rf"^{_DATE}{_CLOCK}(Z|[+-]\d\d(:?\d\d)?)$"

# Rewriting a column as ISO 8601 is many times faster than parsing its values one by one.
_YEAR_LAST = r"^(\d\d?)[./-](\d\d?)[./-](\d{4}|\d\d)\b"
_CENTURIES = [(r"^([0-6]\d-\d\d?-)", r"20\1"), (r"^([7-9]\d-\d\d?-)", r"19\1")]
_YEAR_FIRST_REWRITES = {
    "day-first": [(_YEAR_LAST, r"\3-\2-\1"), *_CENTURIES],
    "month-first": [(_YEAR_LAST, r"\3-\1-\2"), *_CENTURIES],
    None: [(r"^(\d\d?)\.(\d\d?)\.(\d{4})\b", r"\3-\2-\1")],
}
_ISO_REWRITES = [
    (r"^(\d{4})[./-](\d\d?)[./-](\d\d?)\b,?( ?) *", r"\1-\2-\3\4"),
    (r"([ -])(\d)\b", r"\10\2"),  # pads the month, day and hour
    (r"(:\d\d)[.,](\d{1,6})\d*", r"\1.\2"),
    (r"(:[\d.]+) ?(UTC|GMT|z)$", r"\1Z"),
    (r"(:[\d.]+) ([+-]\d\d:?\d\d)$", r"\1\2"),
    (r"(Z|[+-]\d\d:\d\d)\[[\w/+-]+\]$", r"\1"),
]
# As nginx, Apache and HAProxy write them: [12/Mar/2025:10:00:01 +0100]
_LOG_TIME = r"^\[?(?P<day>\d\d?)/(?P<month>[A-Za-z]{3})/(?P<year>\d{4})[: ](?P<clock>\d\d:[^\]]*)\]?$"
_MONTHS = pa.array(["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"])
_PADDED = {"%Y": r"(\d{4})", **dict.fromkeys(("%m", "%d", "%H", "%M", "%S"), r"(\d\d)"), "%f": r"(\d{1,6})"}


def time_rule(stream: Stream) -> Rule:
    expected = "a time"
    if stream.time_unit:
        expected += f' in the unit "{stream.time_unit}"'
    elif stream.time_format not in (None, *DATE_ORDERS):
        expected += f' of the form "{stream.time_format}"'
    return Rule(_Times(stream).convert, expected, takes_timestamps=True)


class _Times:
    def __init__(self, stream: Stream) -> None:
        self._unit = stream.time_unit
        says_utc = re.search("Z$|%Z|UTC|GMT", stream.time_format or "")
        self._zone = ZoneInfo(stream.time_zone) if stream.time_zone and not says_utc else None
        self._order = stream.time_format if stream.time_format in DATE_ORDERS else None
        self._pattern = None if self._order else stream.time_format
        parse = partial(parse_by_pattern, self._pattern) if self._pattern else parse_spelled_out
        self._parse = lru_cache(4096)(parse)

    def convert(self, values: pa.Array) -> pa.Array:
        if pa.types.is_timestamp(values.type):
            times = self._from_timestamps(values)
        elif values.type == pa.date32():
            times = self._from_timestamps(to_microseconds(values.cast(pa.int32()), "d").cast(_LOCAL))
        elif self._pattern:
            stated = self._from_day_numbers if self._pattern == DAY_NUMBERS else self._from_pattern
            times = _first_reading(to_text(values), stated, partial(self._from_iso, _ZONED))
        elif values.type == pa.string():
            times = _first_reading(values, self._from_uniform_iso, self._from_other_text)
        else:
            times = self._from_epochs(values)
        return in_range(times)

    def _from_timestamps(self, stamps: pa.Array) -> pa.Array:
        counts, unit = stamps.cast(pa.int64()), stamps.type.unit
        micros = in_range(counts if unit == "us" else to_microseconds(counts, unit))
        if stamps.type.tz or self._zone is None:
            return micros
        # Arrow's own zones know no summer time after 2037.
        minutes = pa.array(integers_of(micros) // _MINUTE).dictionary_encode()
        clocks = minutes.dictionary.to_numpy().astype("datetime64[m]").tolist()
        offsets = pa.array(map(self._zone.utcoffset, clocks), pa.duration("us")).cast(pa.int64())
        return pc.subtract(micros, offsets.take(minutes.indices))

    def _from_epochs(self, values: pa.Array) -> pa.Array:
        scaled = partial(to_microseconds, unit=self._unit)
        times = _first_reading(values, lambda v: scaled(to_integer(v)), lambda v: scaled(to_number(v)))
        if self._unit == "d":  # a date, which starts at the local midnight
            return self._from_timestamps(times.cast(_LOCAL))
        return times if self._unit else unmistakable(times, values)

    def _from_pattern(self, texts: pa.Array) -> pa.Array:
        if self._pattern in COMPACT_DATES and not self._pattern.startswith("%Y"):
            # As a number, 05032024 has lost its zero.
            padded = pc.binary_replace_slice(texts, 0, 0, "0")
            texts = pc.if_else(pc.match_substring_regex(padded, COMPACT_DATES[self._pattern]), padded, texts)
        if (rewrite := _as_rewrite(str(self._pattern))) is None:
            return self._from_each(texts)

        def rewritten(texts: pa.Array) -> pa.Array:
            fitting = only(texts, pc.match_substring_regex(texts, rewrite[0]))
            return self._from_iso(_LOCAL, pc.replace_substring_regex(fitting, *rewrite, max_replacements=1))

        return _first_reading(texts, rewritten, self._from_each)

    def _from_day_numbers(self, texts: pa.Array) -> pa.Array:
        """A spreadsheet's days since 1900. Their few decimals are good for whole seconds."""
        seconds = pc.round(pc.multiply(pc.subtract(to_number(texts), _DAY_NUMBER_OF_1970), 86_400))
        return self._from_timestamps(to_microseconds(to_number(seconds), "s").cast(_LOCAL))

    def _from_uniform_iso(self, texts: pa.Array) -> pa.Array:
        """Arrow reads ISO 8601 either with a zone or without one. The first value says which to try."""
        for kind in (_ZONED, _LOCAL):
            with suppress(pa.ArrowInvalid):
                texts[:1].cast(kind)
                try:
                    return self._from_timestamps(texts.cast(kind))
                except pa.ArrowInvalid:
                    return self._from_iso(kind, texts)
        return pa.nulls(len(texts), pa.int64())

    def _from_other_text(self, texts: pa.Array) -> pa.Array:
        with_digits = only(texts, pc.match_substring_regex(texts, r"\p{N}"))
        return _first_reading(with_digits, self._from_epochs, self._from_spellings)

    def _from_iso(self, kind: pa.DataType, texts: pa.Array) -> pa.Array:
        return self._from_timestamps(cast_matching(texts, _ISO_ZONED if kind.tz else _ISO_LOCAL, kind))

    def _from_spellings(self, texts: pa.Array) -> pa.Array:
        distinct = texts.dictionary_encode()
        spellings = _without_log_times(pc.utf8_trim_whitespace(distinct.dictionary))
        for pattern, replacement in _YEAR_FIRST_REWRITES[self._order] + _ISO_REWRITES:
            spellings = pc.replace_substring_regex(spellings, pattern, replacement)
        readings = (partial(self._from_iso, _ZONED), partial(self._from_iso, _LOCAL), self._from_each)
        return _first_reading(spellings, *readings).take(distinct.indices)

    def _from_each(self, texts: pa.Array) -> pa.Array:
        distinct = texts.dictionary_encode()
        parsed = list(map(self._parse, distinct.dictionary.to_pylist()))
        local = pa.array([time if time and not time.tzinfo else None for time in parsed], _LOCAL)
        zoned = pa.array([time if time and time.tzinfo else None for time in parsed], _ZONED)
        return pc.coalesce(zoned.cast(pa.int64()), self._from_timestamps(local)).take(distinct.indices)


def _without_log_times(texts: pa.Array) -> pa.Array:
    if not pc.match_substring_regex(texts, _LOG_TIME).true_count:
        return texts
    day, month, year, clock = pc.extract_regex(texts, _LOG_TIME).flatten()
    number = pc.add(pc.index_in(pc.ascii_lower(month), _MONTHS), 1).cast(pa.string())
    date = pc.binary_join_element_wise(year, number, day, "-")
    return pc.coalesce(pc.binary_join_element_wise(date, clock, " "), texts)


def _first_reading(values: pa.Array, *readings: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Give each reading the values that those before it could not read."""
    times = pa.nulls(len(values), pa.int64())
    for reading in readings:
        if times.null_count == values.null_count:
            break
        if times.null_count == len(times):
            times = reading(values)
        else:
            unread = pc.and_(times.is_null(), values.is_valid())
            times = pc.replace_with_mask(times, unread, reading(values.filter(unread)))
    return times


@lru_cache
def _as_rewrite(pattern: str) -> tuple[str, str] | None:
    """A regular expression and its replacement that turn a pattern of padded numbers into ISO 8601."""
    pieces = re.split("(%.)", pattern)
    codes = pieces[1::2]
    iso = "%Y-%m-%dT%H:%M:%S.%f"[: 3 * len(codes) - 1]
    if sorted(codes) != sorted(re.findall("%.", iso)) or not pattern.isascii():
        return None
    regex = "".join(_PADDED.get(piece) or re.escape(piece) for piece in pieces)
    return f"^{regex}$", re.sub("%.", lambda code: rf"\{codes.index(code[0]) + 1}", iso)

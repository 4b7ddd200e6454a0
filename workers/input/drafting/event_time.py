"""Finds the event time in a sample, and the unit or format that it is written in."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.stream import DATE_ORDERS, DAY_NUMBERS, Stream, TimeUnit
from sketchwood.workers.input.drafting.profile import MOSTLY, words_of
from sketchwood.workers.input.drafting.sample import InputSample
from sketchwood.workers.input.files.spellings import date_order, has_open_dates
from sketchwood.workers.input.records.columns import read_column
from sketchwood.workers.input.records.epochs import COMPACT_DATES
from sketchwood.workers.input.records.raw import Raw
from sketchwood.workers.input.records.rows import show
from sketchwood.workers.input.records.times import time_rule
from sketchwood.workers.input.records.values import RULES

_TIME_WORDS = {"ts", "time", "timestamp", "date", "datetime", "at", "created", "epoch", "when"}
_GLANCE = 200  # rows that decide whether a column is worth reading as times


class Spelling(NamedTuple):
    unit: TimeUnit | None = None
    format: str | None = None

    @property
    def option(self) -> str:
        return f"--time-unit {self.unit}" if self.unit else f"--time-format {self.format}"


class EventTime(NamedTuple):
    path: str
    spelling: Spelling
    times: NDArray[np.int64]


_UNSTATED = Spelling()
_EPOCHS = (Spelling("s"), Spelling("ms"), Spelling("us"), Spelling("ns"))
_DAYS = Spelling("d")
# The plausible years for each way to count days. No number is plausible in both.
_DAY_COUNTS = {_DAYS: (1990, 2040), Spelling(format=DAY_NUMBERS): (1980, 2060)}


def event_time(
    sample: InputSample, path: str | None, stated: Spelling, queried: Collection[str] = ()
) -> EventTime | None:
    """The named column, or else the likeliest of those that hold times."""

    def likelihood(each: str) -> tuple[bool, bool, bool]:
        raw = sample.columns[each]
        is_stamp = isinstance(raw, pa.Array) and pa.types.is_timestamp(raw.type)
        return each in queried, _is_named_like_time(each), is_stamp

    doubt = None
    for candidate in [path] if path else sorted(sample.columns, key=likelihood, reverse=True):
        raw, is_named = sample.columns[candidate], bool(path) or _is_named_like_time(candidate)
        if stated.unit and not is_named:
            continue  # any number would pass
        spellings = [stated] if any(stated) else _spellings(raw, is_named)
        if _DAYS in spellings and not (path or any(stated) or "date" in words_of(candidate)):
            spellings.remove(_DAYS)  # a response_time is more likely a duration
        if len(spellings) > 1:
            doubt = doubt or (
                f"the times in {show(candidate)} are ambiguous. "
                f"Pass {' or '.join(spelling.option for spelling in spellings)}."
            )
            continue
        is_likely = spellings and _times(_glance(raw), spellings[0]) is not None
        if is_likely and (times := _times(raw, spellings[0])) is not None:
            return EventTime(candidate, spellings[0], times)
    if doubt:
        raise SketchwoodError(doubt)
    if path or any(stated):
        raise SketchwoodError(
            f"{show(path) if path else 'the sample'} has no times of this form. "
            "See --time, --time-format and --time-unit."
        )
    return None


def _spellings(raw: Raw, is_named: bool) -> list[Spelling]:
    """All that the column may be written in."""
    if has_open_dates(raw):
        order = date_order([raw])
        return [Spelling(format=each) for each in ([order] if order else DATE_ORDERS)]
    glance = _glance(raw)
    if not _are_numbers(glance):
        return [_UNSTATED]
    if not is_named:
        return []
    by_size = _times(glance, _UNSTATED)
    if by_size is None:
        counts = [each for each, years in _DAY_COUNTS.items() if _are_within(_times(glance, each), *years)]
        texts = read_column(glance, RULES["text"]).values
        seen = [
            p for p, digits in COMPACT_DATES.items() if pc.match_substring_regex(texts, digits).true_count
        ]
        return counts or _fitting(glance, seen)
    # Where units are mixed, none can be stated.
    epoch = next((unit for unit in _EPOCHS if np.isin(by_size, _read(glance, unit)).all()), _UNSTATED)
    is_varied = len(np.unique(by_size // 10**8)) >= 10  # else they may all spell dates by chance
    return [epoch, *(_fitting(glance, COMPACT_DATES) if is_varied and epoch.unit else ())]


def _fitting(raw: Raw, patterns: Iterable[str]) -> list[Spelling]:
    spellings = (Spelling(format=pattern) for pattern in patterns)
    return [spelling for spelling in spellings if _are_within(_times(raw, spelling), 1900, 2100)]


def _are_numbers(raw: Raw) -> bool:
    """Whether most are numbers whose unit no schema gives."""
    if len(read_column(raw, RULES["number"]).unfit) > len(raw) / 2:
        return False
    seconds, days = _read(raw, _EPOCHS[0]), _read(raw, _DAYS)
    return not (len(seconds) and seconds.any() and np.array_equal(seconds, days))


def _are_within(times: NDArray[np.int64] | None, first_year: int, end_year: int) -> bool:
    if times is None:
        return False
    first, end = np.array([datetime(first_year, 1, 1), datetime(end_year, 1, 1)], "M8[us]").astype(np.int64)
    return bool(np.mean((times >= first) & (times < end)) >= MOSTLY)


def _times(raw: Raw, spelling: Spelling) -> NDArray[np.int64] | None:
    times = _read(raw, spelling)
    return times if len(times) >= MOSTLY * len(raw) else None


def _read(raw: Raw, spelling: Spelling) -> NDArray[np.int64]:
    try:
        stream = Stream(
            name="", topic="", fields={}, time="t", time_unit=spelling.unit, time_format=spelling.format
        )
    except ValueError as error:
        raise SketchwoodError(str(error)) from error
    times: NDArray[np.int64] = read_column(raw, time_rule(stream)).values.drop_null().to_numpy()
    return times


def _glance(raw: Raw) -> Raw:
    return raw[:: len(raw) // _GLANCE + 1]


def _is_named_like_time(path: str) -> bool:
    return not _TIME_WORDS.isdisjoint(words_of(path))

"""What a sample shows of each column: its type, its variety, and whether it is the event time."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sketchwood.schemas.drafting.sample import Sample
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.files.spellings import date_order, has_open_dates, numeric_date_format
from sketchwood.schemas.records.columns import read_column
from sketchwood.schemas.records.raw import Raw
from sketchwood.schemas.records.rows import show
from sketchwood.schemas.records.times import time_rule
from sketchwood.schemas.records.values import RULES
from sketchwood.schemas.settings import FieldType
from sketchwood.schemas.stream import Stream

_ID_WORDS = {"id", "uid", "uuid", "no", "key", "code", "zip", "sku", "user", "userid", "customer", "session"}
_TIME_WORDS = {"ts", "time", "timestamp", "date", "datetime", "at", "created", "epoch", "when"}
_PLAUSIBLE_EPOCHS = (631_152_000e6, 4_102_444_800e6)  # 1990 to 2100
_MOSTLY = 0.9
_GLANCE = 200  # rows that decide whether a column is worth reading as times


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


class EventTime(NamedTuple):
    path: str
    format: str | None
    times: NDArray[np.int64]


def profile_of(path: str, raw: Raw, is_everything: bool) -> Profile:
    is_id = _words(path)[-1] in _ID_WORDS
    kind = _type_of(raw, is_id)
    values, unfit = read_column(raw, RULES[kind])
    distinct = pc.count_distinct(values).as_py()
    if kind == "integer" and not (is_id or is_everything) and distinct > 31:
        kind, values = "number", read_column(raw, RULES["number"]).values  # a fraction may come later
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
    # Among measurements a few words are damage. Among whole numbers they are more likely codes.
    fractions = pc.not_equal(numbers, pc.floor(numbers)).true_count
    return "number" if fractions and not is_id and count >= _MOSTLY * (count + len(not_numbers)) else "text"


def event_time(sample: Sample, path: str | None, time_format: str | None) -> EventTime | None:
    """The named column, or else the likeliest of those that hold times."""
    by_name = sorted(sample.columns, key=lambda candidate: not _is_named_like_time(candidate))
    for candidate in [path] if path else by_name:
        raw = sample.columns[candidate]
        is_open = has_open_dates(raw)
        named = bool(path) or _is_named_like_time(candidate)
        spelling = time_format or (
            date_order([raw]) if is_open else numeric_date_format(raw) if named else None
        )
        if is_open and spelling is None:
            raise SketchwoodError(
                f"the dates in {show(candidate)} are ambiguous: day first, or month first? "
                "Pass --time-format day-first or --time-format month-first."
            )
        glance = raw[:: len(raw) // _GLANCE + 1]
        if _times(glance, spelling) is None or (times := _times(raw, spelling)) is None:
            continue
        are_epochs = (
            spelling is None and not len(read_column(glance, RULES["number"]).unfit) > len(glance) / 2
        )
        if (
            path
            or not are_epochs
            or (named and _PLAUSIBLE_EPOCHS[0] < np.median(times) < _PLAUSIBLE_EPOCHS[1])
        ):
            return EventTime(candidate, spelling, times)
    if path or time_format:
        raise SketchwoodError(
            f"{show(path) if path else 'the sample'} has no times of this form. See --time-format."
        )
    return None


def _times(raw: Raw, time_format: str | None) -> NDArray[np.int64] | None:
    try:
        stream = msgspec.structs.replace(
            Stream(name="", topic="", fields={}, time="t"), time_format=time_format
        )
    except ValueError as error:
        raise SketchwoodError(str(error)) from error
    times = read_column(raw, time_rule(stream)).values.drop_null()
    return times.to_numpy() if len(times) >= _MOSTLY * len(raw) else None


def _is_named_like_time(path: str) -> bool:
    return not _TIME_WORDS.isdisjoint(_words(path))


def _words(path: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", path)] or [""]

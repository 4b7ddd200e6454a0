"""A time zone's offsets from UTC, as arrays."""

from bisect import bisect_left
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from sketchwood.schemas.duration import DAY, SECOND

Instants = NDArray[np.int64]

_ERA = 3_000 * DAY  # clock changes are looked up for this much time at once
_FIRST_CHANGE = -50_000 * DAY  # no zone has one before 1834
_ONLY_RULES = 47_500 * DAY  # from 2100 on, every zone repeats itself each 28 years
_LAST_DAY = 2_932_895 * DAY  # that `datetime` holds in every zone
_NEVER = 2**62


class ClockChanges(NamedTuple):
    """Clocks are `offsets[i]` ahead of UTC from `times[i]` up to `times[i + 1]`."""

    times: Instants
    offsets: Instants

    def index_at(self, times: Instants) -> Instants:
        return self.times.searchsorted(times, "right") - 1

    def offset_at(self, times: Instants) -> Instants:
        return self.offsets[self.index_at(times)]


def changes_near(zone: str, times: Instants) -> ClockChanges:
    """Complete for eight years to either side of each time."""
    first, last = (int(times.min()) // _ERA, int(times.max()) // _ERA) if times.size else (0, 0)
    eras = {first, last} if last - first < 2 else set(np.unique(times // _ERA).tolist())
    return _changes_in(zone, tuple(sorted({era + step for era in eras for step in (-1, 0, 1)})))


def telling_part(start: int, end: int) -> tuple[int, int]:
    """Of a range of times, a part in which clocks do all that they do in the whole."""
    start = max(start, min(_FIRST_CHANGE, end - DAY))
    return start, max(start + 1, min(end, max(start, _ONLY_RULES) + 4 * _ERA))


def changes_between(zone: str | None, start: int, end: int) -> ClockChanges:
    return _changes_in(zone or "UTC", tuple(range(start // _ERA, end // _ERA + 1)) if zone else (0,))


@lru_cache(maxsize=64)
def _changes_in(zone: str, eras: tuple[int, ...]) -> ClockChanges:
    times, offsets = np.array([pair for era in eras for pair in _offsets_in(zone, era)], np.int64).T
    differs = np.flatnonzero(np.diff(offsets)) + 1
    return ClockChanges(np.r_[-_NEVER, times[differs], _NEVER], np.r_[offsets[0], offsets[differs]])


@lru_cache(maxsize=4096)
def _offsets_in(name: str, era: int) -> list[tuple[int, int]]:
    """Each offset with the time that it holds from. `zoneinfo` has no list of them."""
    zone, start = ZoneInfo(name), era * _ERA

    def offset_at(time: int) -> int:
        offset = datetime.fromtimestamp(min(max(time, _FIRST_CHANGE), _LAST_DAY) // SECOND, zone).utcoffset()
        return int(offset.total_seconds()) * SECOND if offset else 0

    found = [(start, offset_at(start))]
    for day in range(start, start + _ERA, DAY) if start + _ERA > _FIRST_CHANGE and start < _LAST_DAY else ():
        if offset_at(day + DAY) != found[-1][1]:
            seconds = range(day, day + DAY + 1, SECOND)
            change = seconds[bisect_left(seconds, True, key=lambda time: offset_at(time) != found[-1][1])]
            found.append((change, offset_at(change)))
    return found

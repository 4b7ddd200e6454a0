"""Cuts time into runs of whole buckets, and finds how much of a cell each selection chooses."""

from bisect import bisect_right
from functools import cache
from itertools import pairwise
from typing import Any

from sketchwood.algorithms.sketches.estimate import UNKNOWN, Estimate
from sketchwood.schemas.rollup import OTHER_GROUPS, Group
from sketchwood.workers.sql.source import Place, Selection, Source

ALL_ROWS = None  # in the place of a likely share
Choice = tuple[int, float | None]  # a selection, and the share of a cell's rows that it is likely to choose


class Stretch:
    """Whole buckets, in all of which each selection chooses the same groups; or one bucket that is cut."""

    def __init__(
        self, source: Source, start: int | None, end: int | None, cuts: list[int], floor: int | None
    ) -> None:
        self.start, self.end = start, end
        self._source, self._floor = source, floor
        inside = [cut for cut in cuts if (start is None or cut > start) and (end is None or cut < end)]
        self._instants = [start if start is not None else (end or 0) - 1, *inside]
        self.is_cut = bool(inside)
        self._outcomes = cache(self._find_outcomes)

    def may_choose(self, group: Group) -> bool:
        """The first selection is WHERE, of which the others are parts."""
        return any(self._outcomes(group)[0])

    def choices(self, group: Group, times: tuple[int, int] | None) -> list[Choice]:
        """`times` are a cell's first and last, which only a stretch that is cut needs."""
        if times is None:
            return [
                (index, ALL_ROWS if outcome is True else 0)
                for index, (outcome,) in enumerate(self._outcomes(group))
                if outcome
            ]
        first, last = times
        start, end = bisect_right(self._instants, first) - 1, bisect_right(self._instants, last)
        lengths = [b - a for a, b in pairwise([first, *self._instants[start + 1 : end], last + 1])]
        choices: list[Choice] = []
        for index, outcomes in enumerate(self._outcomes(group)):
            if any(met := outcomes[start:end]):
                chosen = sum(length for length, outcome in zip(lengths, met, strict=True) if outcome is True)
                choices.append((index, ALL_ROWS if chosen == sum(lengths) else chosen / sum(lengths)))
        return choices

    def _find_outcomes(self, group: Group) -> list[list[bool | Estimate]]:
        return [
            [
                (self._floor is None or time >= self._floor) and chooses(self._source, selection, time, group)
                for time in self._instants
            ]
            for selection in self._source.selections
        ]


def stretches_of(source: Source, floor: int | None = None) -> list[Stretch]:
    """Those in which WHERE may choose something, from `floor` on."""
    every = source.rollup.every or 1
    named = {cut for selection in source.selections for cut in selection.cuts}
    cuts = sorted(named if floor is None else {*named, floor})
    edges = sorted({edge for cut in cuts for edge in (cut - cut % every, cut + -cut % every)})
    stretches = []
    for start, end in pairwise([None, *edges, None]):
        source.context.check_time()
        if (stretch := Stretch(source, start, end, cuts, floor)).may_choose(OTHER_GROUPS):
            stretches.append(stretch)
    return stretches


def horizon_met(source: Source) -> int | None:
    """The start of the oldest bucket that is kept, if WHERE may choose rows that have expired."""
    horizon, every = source.context.coverage(source.definition).horizon, source.rollup.every
    if horizon is None or not every:
        return None
    horizon += -horizon % every
    is_met = reaches_before(source, source.selections[0], horizon)
    return horizon if is_met and source.context.expired_rows(source.definition) else None


def reaches_before(source: Source, selection: Selection, time: int) -> bool:
    instants = [cut - 1 for cut in (*selection.cuts, time) if cut <= time]
    return any(chooses(source, selection, instant, OTHER_GROUPS) for instant in instants)


def names_a_time_before(source: Source, selection: Selection, time: int) -> bool:
    """Whether it asks for earlier rows in so many words, rather than for whatever is kept."""
    return any(cut <= time for cut in selection.cuts) and reaches_before(source, selection, time)


def chooses(source: Source, selection: Selection, time: int, group: Group) -> bool | Estimate:
    """An `Estimate` where it depends on which of the other groups a row is in."""
    outcome: bool | Estimate = selection.chooses.run(place_of(source, time, group)) or False
    return outcome


def place_of(source: Source, time: int, group: Group) -> Place:
    unknown: Any = (UNKNOWN,) * len(source.rollup.by)
    return Place(time, group or unknown)

"""Coarser copies of a rollup's cells, so that a long range reads few.

A coarse cell exists once a later bucket has begun, both in the data and by the clock, and is built again when
late rows change it. The spans still open are read from finer levels, which spares the aggregator from merging
them at every checkpoint.
"""

from collections.abc import Iterator, Sequence

from sketchwood.schemas.duration import SECOND

_MINUTE = 60 * SECOND
_SPANS = (10 * SECOND, _MINUTE, 10 * _MINUTE, 60 * _MINUTE, 360 * _MINUTE, 1440 * _MINUTE)


def spans_of(every: int) -> list[int]:
    """The length of a cell at each level. Stored cells depend on this list."""
    spans = [every]
    for span in _SPANS:
        if span >= 4 * spans[-1] and span % spans[-1] == 0:
            spans.append(span)
    return spans


def cover(
    spans: Sequence[int], start: int, end: int, closed_until: int, step: int | None
) -> Iterator[tuple[int, int, int]]:
    """(level, start, end) ranges that tile `start` to `end` with the coarsest cells there are."""
    if start >= end:
        return
    level, span = len(spans) - 1, spans[-1]
    if level == 0:
        yield 0, start, end
        return
    first, last = -(-start // span) * span, min(end, closed_until) // span * span
    if first >= last or (step and step % span):
        yield from cover(spans[:-1], start, end, closed_until, step)
        return
    yield from cover(spans[:-1], start, first, closed_until, step)
    yield level, first, last
    yield from cover(spans[:-1], last, end, closed_until, step)

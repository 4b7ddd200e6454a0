"""A query's answer, as `query --json` prints it and workers send it."""

from typing import Any

import msgspec


class Covers(msgspec.Struct, frozen=True, kw_only=True):
    """The data behind an answer. Times are ISO 8601, and null if the rollup has no time buckets or no rows."""

    start: str | None = msgspec.field(name="from", default=None)
    end: str | None = msgspec.field(name="to", default=None)
    offsets: dict[str, dict[int, int]] = {}  # by stream and partition: every record below is counted
    missing: list[str] = []  # partitions not heard from, as "stream:partition"
    age_s: float | None = None


class Answer(msgspec.Struct, frozen=True, kw_only=True):
    """`bounds` has the shape of `rows`: null where a value is exact, or else [low, high].

    A list or map of values has a list or map of bounds. A side that has no bound is null.
    """

    columns: list[str]
    rows: list[list[Any]]
    bounds: list[list[Any]]
    covers: Covers = Covers()
    warnings: list[str] = []

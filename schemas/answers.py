"""A query's answer, as `query --json` prints it and workers send it."""

import base64
from typing import Any

import msgspec

from sketchwood.schemas.errors import SketchwoodError


class Covers(msgspec.Struct, frozen=True, kw_only=True):
    """The data behind an answer. Times are ISO 8601, or null if the rollup has no buckets or no rows."""

    start: str | None = msgspec.field(name="from", default=None)
    end: str | None = msgspec.field(name="to", default=None)
    offsets: dict[str, dict[int, int]] = {}  # by stream and partition: every record below is counted
    missing: list[str] = []  # partitions not heard from, as "stream:partition"
    age_s: float | None = None
    behind: bool = False  # whether records are known to be waiting, so that values have bounds for them


class Answer(msgspec.Struct, frozen=True, kw_only=True):
    """`bounds` has the shape of `rows`: null where a value is exact, or else [low, high].

    A list or map of values has a list or map of bounds. A side that has no bound is null.
    """

    columns: list[str]
    types: list[str]  # a field's type, or "time", "date", "list", "map", "sketch" or "null"
    rows: list[list[Any]]
    bounds: list[list[Any]]
    covers: Covers = Covers()
    warnings: list[str] = []
    estimated: list[bool] = []  # for each column, whether it can be an estimate, even if it is exact here
    aggregated: list[bool] = []  # for each column, whether it comes from an aggregate, and so names no group

    def flat(self) -> list[tuple[str, str, list[Any]]]:
        """Each column's name, type and values. One that can be estimated has NAME_low and NAME_high too."""
        flat = []
        for index, (name, kind) in enumerate(zip(self.columns, self.types, strict=True)):
            pairs = [(row[index], bounds[index]) for row, bounds in zip(self.rows, self.bounds, strict=True)]
            flat.append((name, kind, [value for value, _ in pairs]))
            if any(self.estimated[index : index + 1]) or any(bounds for _, bounds in pairs):
                flat.append((f"{name}_low", kind, [_side(*pair, 0) for pair in pairs]))
                flat.append((f"{name}_high", kind, [_side(*pair, 1) for pair in pairs]))
        return flat

    def sketch(self) -> bytes:
        """The DataSketches bytes in an answer that is one sketch."""
        if self.types != ["sketch"] or len(self.rows) != 1:
            raise SketchwoodError(
                "the query must give one sketch, such as SELECT theta_sketch(field). "
                "For several, `query` prints them as base64."
            )
        if self.rows[0][0] is None:
            raise SketchwoodError("the query gives NULL in place of a sketch.")
        return base64.b64decode(self.rows[0][0])


def _side(value: Any, bounds: Any, side: int) -> Any:
    if bounds is None:
        return value
    if isinstance(value, dict):
        return {end: _side(count, bounds[end], side) for end, count in value.items()}
    if isinstance(value, list):
        return [_side(part, its, side) for part, its in zip(value, bounds, strict=True)]
    return bounds[side]

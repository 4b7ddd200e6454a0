"""What queries read: the global cells and models, as of the aggregator's last checkpoint."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from sketchwood.schemas.buckets import Grid
from sketchwood.schemas.definitions import Definition, ModelDefinition, RollupDefinition
from sketchwood.workers.rollups.page import Page


@dataclass(frozen=True)
class Coverage:
    offsets: Mapping[int, int]  # by partition: every record below is counted
    missing: Sequence[int]  # partitions not heard from
    age_s: float | None  # since the least recent partition reported. None if none has
    horizon: int | None  # rows before this have expired. It may cut a run of joined buckets
    span: tuple[int, int] | None  # from the first live bucket's start to the last one's end
    warnings: Sequence[str]  # for every answer from this definition
    # At most this many records are known to be still uncounted, so that no value is exact. Infinite if
    # their number is not known. A worker that only trails live input by a checkpoint has none.
    unread: float = 0
    first_offsets: Mapping[int, int] = field(default_factory=dict)  # by partition: where counting began
    # No stored cell crosses its edges. It is the rollup's, but for runs of weeks that began on Thursdays.
    grid: Grid | None = None


class View(Protocol):
    """Does not change while a query runs."""

    def now(self) -> int: ...

    def coverage(self, definition: Definition) -> Coverage:
        """Raises `LostDataError` if answers from this definition would be too small."""

    def expired_rows(self, definition: RollupDefinition) -> int:
        """How many accepted rows are behind the horizon. Takes as long as counting the others."""

    def pages(
        self,
        definition: RollupDefinition,
        start: int | None = None,
        end: int | None = None,
        *,
        within: Sequence[Grid] = (),
        positions: Sequence[int] | None = None,
    ) -> Iterator[Page]:
        """Pages that hold each row from `start` up to `end` once, with the summaries at these positions.

        `start` and `end` are edges of the coverage's grid, which nests in each grid of `within`. A cell may
        come many times, and may span many buckets, but lies in one bucket of each of those grids.
        """

    def model(self, definition: ModelDefinition) -> bytes | None:
        """The global model, or None before any partition has sent one."""

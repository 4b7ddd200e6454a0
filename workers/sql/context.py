"""What one query has read so far, and what it must warn of."""

import time
from abc import ABC, abstractmethod
from functools import cache

from sketchwood.schemas.answers import Covers
from sketchwood.schemas.definitions import RollupDefinition
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.agents.view import Coverage, View
from sketchwood.workers.sql import limits
from sketchwood.workers.sql.expressions import Expression
from sketchwood.workers.sql.extent import QueryExtent
from sketchwood.workers.sql.key_sets import KeySet
from sketchwood.workers.sql.syntax import Node
from sketchwood.workers.sql.times import FIRST_TIME, LAST_TIME, format_time


class Context(ABC):
    def __init__(self, pipeline: Pipeline, view: View, extent: QueryExtent, deadline: float) -> None:
        self.pipeline, self.view, self.now, self.extent = pipeline, view, view.now(), extent
        self.warnings: dict[str, None] = {}  # in order, each once
        self._deadline = deadline
        self.coverage, self.expired_rows = cache(view.coverage), cache(view.expired_rows)
        self._read: list[tuple[str, Coverage]] = []
        self._spans: list[tuple[int, int]] = []

    @abstractmethod
    def key_set(self, query: Node) -> KeySet:
        """Run the subquery of an IN."""

    @abstractmethod
    def scalar_subquery(self, query: Node) -> Expression:
        """Run a subquery that gives one value."""

    def warn(self, warning: str) -> None:
        self.warnings[warning] = None

    def check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise SketchwoodError(
                f"the query ran past the limit of {limits.MAX_SECONDS} seconds. Narrow its WHERE."
            )

    def check_rows(self, rows: int) -> None:
        self.check_time()
        if rows > limits.MAX_ROWS:
            raise SketchwoodError(
                f"the query has more than {limits.MAX_ROWS:,} groups, the limit. Narrow its WHERE."
            )

    def note_read(self, definition: RollupDefinition, start: int | None, end: int | None) -> None:
        coverage = self.coverage(definition)
        self._read.append((definition.stream.name, coverage))
        if start is not None and end is not None:
            self._spans.append((start, end))
        self.warnings.update(dict.fromkeys(coverage.warnings))

    def covers(self) -> Covers:
        """Where several rollups were read, the least that all of them cover."""
        offsets: dict[str, dict[int, int]] = {}
        for stream, coverage in self._read:
            known = offsets.setdefault(stream, {})
            known.update({p: min(offset, known.get(p, offset)) for p, offset in coverage.offsets.items()})
        missing = sorted({(stream, p) for stream, coverage in self._read for p in coverage.missing})
        ages = [coverage.age_s for _, coverage in self._read if coverage.age_s is not None]
        start = end = None
        if self._spans:
            starts, ends = zip(*self._spans, strict=True)
            earliest = FIRST_TIME if self.extent.floor is None else max(self.extent.floor, FIRST_TIME)
            start, end = (format_time(min(max(at, earliest), LAST_TIME)) for at in (min(starts), max(ends)))
        return Covers(
            start=start,
            end=end,
            offsets=offsets,
            missing=[f"{stream}:{partition}" for stream, partition in missing],
            age_s=max(ages, default=None),
        )

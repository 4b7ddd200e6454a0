"""What one query has read so far, and what it must warn of."""

from functools import cache

from sketchwood.schemas.answers import Covers
from sketchwood.schemas.definitions import RollupDefinition
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.agents.view import Coverage, View
from sketchwood.workers.sql.database import Database
from sketchwood.workers.sql.extent import QueryExtent
from sketchwood.workers.sql.needs import Need
from sketchwood.workers.sql.times import FIRST_TIME, LAST_TIME, format_time


class Context:
    def __init__(self, pipeline: Pipeline, view: View, database: Database, extent: QueryExtent) -> None:
        self.pipeline, self.view, self.database, self.extent = pipeline, view, database, extent
        self.coverage, self.expired_rows = cache(view.coverage), cache(view.expired_rows)
        self.warnings: dict[str, None] = {}  # in order, each once
        self.needs: list[Need] = []
        self.lists_needs = False  # also those that are met
        self.hashed: set[str] = set()  # the columns that hold hashes of keys
        self.estimated: set[str] = set()  # the columns that can be estimates, whatever the data
        self.by_chance = False  # whether some bounds hold only most of the time
        self.hidden_groups = ""  # why there may be groups that nothing can show
        self._read: list[tuple[str, Coverage]] = []
        self._spans: list[tuple[int, int]] = []

    def warn(self, warning: str) -> None:
        self.warnings[warning] = None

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
            behind=any(coverage.unread for _, coverage in self._read),
        )

"""A `[[streams.NAME.rollups]]` table."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Self

import msgspec

from sketchwood.schemas.duration import WEEK, Period, check_time_zone
from sketchwood.schemas.settings import FieldUse, Settings
from sketchwood.schemas.summary_kinds import SUMMARY_KINDS

if TYPE_CHECKING:
    from sketchwood.schemas.buckets import Grid

Fields = tuple[str, ...]
Group = tuple[str | int | float | bool | None, ...]  # the values of a rollup's `by` fields
OTHER_GROUPS: Group = ()  # in a rollup with `by`: the cell of the groups past its `max_groups`


class Share(int):
    """Parts per million, which the file writes as "1%" or 0.01."""

    @classmethod
    def parse(cls, written: object) -> Self:
        try:
            share = float(str(written).removesuffix("%")) / (100 if str(written).endswith("%") else 1)
        except ValueError:
            share = 0
        if not 0 < share < 1:
            raise ValueError(f'{written!r} is not an error. Write it as "1%" or 0.01')
        return cls(round(share * 1_000_000))

    @property
    def fraction(self) -> float:
        return self / 1_000_000

    def __str__(self) -> str:
        return f"{self / 10_000:g}%"


# Anything smaller would put megabytes in every cell.
_LEAST_ERRORS = {"distinct_error": Share(5_000), "quantile_error": Share(100), "frequent_error": Share(10)}
_LONGEST_IN_A_ZONE = Period.parse("5y")  # clock changes are looked up only so far from a time


if TYPE_CHECKING:
    _SummaryKeys = Settings
else:
    _keys = [(s, dict[str, Fields], {}) if e.keyed else (s, Fields, ()) for s, e in SUMMARY_KINDS.items()]
    _SummaryKeys = msgspec.defstruct("SummaryKeys", _keys, bases=(Settings,), kw_only=True)


class Rollup(_SummaryKeys, frozen=True, kw_only=True):
    where: str | None = None
    by: Fields = ()
    every: Period | None = None
    time_zone: str | None = None
    keep: Period | None = None
    max_groups: Annotated[int, msgspec.Meta(ge=1)] | None = None
    distinct_error: Share = Share(30_000)
    quantile_error: Share = Share(3_000)
    frequent_error: Share = Share(1_000)
    sample_size: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 100
    sequence_capacity: Annotated[int, msgspec.Meta(ge=1, le=100_000)] = 1_000

    def __post_init__(self) -> None:
        if self.keep and not self.every:
            raise ValueError('`keep` needs time buckets to expire. Add a line such as every = "1h"')
        if self.time_zone is not None:
            check_time_zone(self.time_zone)
            if not self.every:
                raise ValueError('`time_zone` says where time buckets begin. Add a line such as every = "1d"')
            if self.every > _LONGEST_IN_A_ZONE:
                raise ValueError(f'with a `time_zone`, `every` is at most "{_LONGEST_IN_A_ZONE}"')
        for setting, least in _LEAST_ERRORS.items():
            if getattr(self, setting) < least:
                raise ValueError(f"`{setting}` is {getattr(self, setting)}, and the least is {least}")
        if len(set(self.by)) < len(self.by):
            raise ValueError("`by` names a field twice")
        super().__post_init__()

    @property
    def group_limit(self) -> int:
        return self.max_groups or 2_000_000

    @property
    def grid(self) -> "Grid | None":
        """Where new rows go. Stored cells are read by `Coverage.grid`."""
        from sketchwood.schemas.buckets import MONDAY, Grid  # the commands start without NumPy

        if self.every is None:
            return None
        return Grid(self.every, self.time_zone, MONDAY if self.time_zone or self.every % WEEK == 0 else 0)

    @property
    def may_have_old_weeks(self) -> bool:
        """Earlier releases counted weeks from 1970, so from a Thursday. A cell's start tells which it is."""
        return self.every is not None and self.every % WEEK == 0 and self.time_zone is None

    def oldest_start(self, horizon: int) -> int:
        """Of the cells that may have rows from `horizon` on, which is an edge of new weeks or of old."""
        if not (self.may_have_old_weeks and (grid := self.grid)):
            return horizon
        return min(grid.start(horizon), replace(grid, origin=0).start(horizon))

    @property
    def meaning(self) -> dict[str, object]:
        """The settings that name its state."""
        # State that was stored with this limit written out has the id of state that was stored with none.
        return self.written("keep", "max_groups") if self.max_groups == 250_000 else self.written("keep")

    def listed(self, setting: str) -> Fields:
        """The fields that a summary's setting lists, or its keys."""
        return tuple(getattr(self, setting))

    def keyed(self, setting: str) -> dict[str, Fields]:
        return dict(getattr(self, setting))

    def uses(self) -> Iterator[FieldUse]:
        yield from (FieldUse("by", field) for field in self.by)
        for setting, entry in SUMMARY_KINDS.items():
            for name in self.listed(setting):
                yield FieldUse(setting, name) if entry.keyed else FieldUse(setting, name, entry.types)
                fields = self.keyed(setting)[name] if entry.keyed else ()
                yield from (FieldUse(f"{setting}.{name}", field, entry.types) for field in fields)

"""A `[[streams.NAME.rollups]]` table."""

from collections.abc import Iterator

from sketchwood.schemas.duration import Duration
from sketchwood.schemas.settings import NUMERIC, FieldUse, Settings


class Rollup(Settings, frozen=True, kw_only=True):
    by: tuple[str, ...] = ()
    every: Duration | None = None
    keep: Duration | None = None
    distinct: tuple[str, ...] = ()
    quantiles: tuple[str, ...] = ()
    frequent: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.keep and not self.every:
            raise ValueError('`keep` needs time buckets to expire. Add a line such as every = "1h"')

    def uses(self) -> Iterator[FieldUse]:
        yield from (FieldUse("by", field) for field in self.by)
        yield from (FieldUse("distinct", field) for field in self.distinct)
        yield from (FieldUse("quantiles", field, NUMERIC) for field in self.quantiles)
        yield from (FieldUse("frequent", field) for field in self.frequent)

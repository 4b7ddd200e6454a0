"""A `[queries.NAME]` table."""

from sketchwood.schemas.duration import Duration
from sketchwood.schemas.settings import Settings


class StandingQuery(Settings, frozen=True, kw_only=True):
    name: str
    sql: str
    every: Duration = Duration.parse("1m")
    output: str | None = None
    metric: bool = False

"""A `[streams.NAME]` table."""

from collections.abc import Iterable
from typing import Literal

from sketchwood.schemas.rollup import Rollup
from sketchwood.schemas.settings import FieldType, Settings


class Stream(Settings, frozen=True, kw_only=True):
    name: str
    topic: str
    fields: dict[str, FieldType]
    format: Literal["json", "msgpack"] = "json"
    time: str | None = None
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    rollups: tuple[Rollup, ...] = ()

    @property
    def time_column(self) -> str:
        """The event time's name in SQL."""
        return self.time or "ts"

    def reading_of(self, fields: Iterable[str]) -> dict[str, object]:
        """All that decides how these fields are read. State is never shared between two readings."""
        reading = {
            "format": self.format,
            "time": self.time,
            "time_unit": self.time_unit,
            "fields": {field: self.fields[field] for field in fields},
        }
        return {key: value for key, value in reading.items() if value is not None}

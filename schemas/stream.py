"""A `[streams.NAME]` table."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal
from zoneinfo import ZoneInfo

from sketchwood.schemas.errors import unknown
from sketchwood.schemas.rollup import Rollup
from sketchwood.schemas.settings import FieldType, RecordFormat, Settings

KEY = "$key"
HEADERS = "$headers."
DATE_ORDERS = ("day-first", "month-first")
DAY_NUMBERS = "excel"

TimeUnit = Literal["d", "s", "ms", "us", "ns"]


class Stream(Settings, frozen=True, kw_only=True):
    name: str
    topic: str
    fields: dict[str, FieldType]
    format: RecordFormat = "json"
    paths: dict[str, str] = {}  # noqa: RUF012 - msgspec copies it
    missing: tuple[str, ...] = ()
    time: str | None = None
    time_unit: TimeUnit | None = None
    time_format: str | None = None
    time_zone: str | None = None
    rollups: tuple[Rollup, ...] = ()

    def __post_init__(self) -> None:
        for field, path in self.paths.items():
            if path.startswith("$header") and not path.startswith(HEADERS):
                raise ValueError(f'paths.{field}: write a header as "{HEADERS}NAME"')
            if field not in self.inputs:
                raise ValueError(f"paths: {unknown('field', field, self.inputs)}")
        for setting in ("time_unit", "time_format", "time_zone"):
            if getattr(self, setting) is not None and self.time is None:
                raise ValueError(f'`{setting}` describes the time field. Name it, as in time = "ts"')
        if self.time_unit and self.time_format:
            raise ValueError("`time_unit` is for epochs and `time_format` for text. Keep one of them")
        if self.time_format is not None and self.time_format not in (*DATE_ORDERS, DAY_NUMBERS):
            _check_time_format(self.time_format)
        if self.time_zone is not None:
            _check_time_zone(self.time_zone)

    @property
    def time_column(self) -> str:
        """The event time's name in SQL."""
        return self.time or "ts"

    @property
    def inputs(self) -> dict[str, str]:
        """Where in a record each field is found, the time among them."""
        names = [*self.fields, self.time] if self.time else self.fields
        return {name: self.paths.get(name, name) for name in names}

    def narrowed(self, fields: Iterable[str]) -> "Stream":
        """For reading these fields alone, from records that may have no time."""
        types = {field: self.fields[field] for field in fields}
        paths = {field: path for field, path in self.paths.items() if field in types}
        return Stream(
            name=self.name,
            topic=self.topic,
            format=self.format,
            fields=types,
            paths=paths,
            missing=self.missing,
        )

    def reading_of(self, fields: Iterable[str]) -> dict[str, object]:
        """All that decides how these fields are read. State is never shared between two readings."""
        types = {field: self.fields[field] for field in fields}
        paths = {name: path for name, path in self.paths.items() if name in types or name == self.time}
        reading = {
            "format": self.format,
            "time": self.time,
            "time_unit": self.time_unit,
            "time_format": self.time_format,
            "time_zone": self.time_zone,
            "fields": types,
            "paths": paths or None,
            "missing": sorted(self.missing) or None,
        }
        return {key: value for key, value in reading.items() if value is not None}


def is_outside_value(path: str) -> bool:
    """Whether the path leads to the record's key or headers."""
    return path == KEY or path.startswith((f"{KEY}.", HEADERS))


def _check_time_format(time_format: str) -> None:
    example = datetime(2001, 2, 3, tzinfo=UTC)
    try:
        read = datetime.strptime(example.strftime(time_format), time_format).date()
        holds_date = read in (example.date(), example.date().replace(day=1))  # a month is its first day
    except (ValueError, re.error):
        holds_date = False
    if not holds_date:
        raise ValueError(
            f'time_format: "{time_format}" does not describe a date. '
            'Write "day-first", "month-first", "excel" or a pattern such as "%d/%m/%Y %H:%M"'
        )


def _check_time_zone(name: str) -> None:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f'time_zone: "{name}" is not a time zone. Write it as "Europe/London"') from None

"""A `[streams.NAME]` table."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

import msgspec

from sketchwood.schemas.duration import Duration
from sketchwood.schemas.errors import unknown
from sketchwood.schemas.expressions import RowExpression, meaning_of_text
from sketchwood.schemas.rollup import Rollup
from sketchwood.schemas.settings import FieldType, RecordFormat, Settings

KEY = "$key"
HEADERS = "$headers."
RECORD = "$record."  # with `explode`: a path in the record, and not in the element
WHOLE_RECORD = "."
DATE_ORDERS = ("day-first", "month-first")
DAY_NUMBERS = "excel"

TimeUnit = Literal["d", "s", "ms", "us", "ns"]
KeyFormat = Literal["long", "int", "double", "uuid"]


class Unique(Settings, frozen=True, kw_only=True):
    """The `unique` key."""

    field: str
    within: Duration
    max_ids: Annotated[int, msgspec.Meta(ge=16_384, le=1 << 30)] = 8_000_000  # remembered, in a partition


class Stream(Settings, frozen=True, kw_only=True):
    """Once the file has been read, `fields` has the derived fields too."""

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
    key_format: KeyFormat | None = None
    explode: Annotated[str, msgspec.Meta(min_length=1)] | None = None
    where: str | None = None
    derive: dict[str, str] = {}  # noqa: RUF012
    unique: Unique | None = None
    rollups: tuple[Rollup, ...] = ()
    # Derived fields, each after those that it reads, and then conditions. By the names of their columns.
    expressions: dict[str, RowExpression] = {}  # noqa: RUF012

    def __post_init__(self) -> None:
        for field, path in self.paths.items():
            if path.startswith("$header") and not path.startswith(HEADERS):
                raise ValueError(f'paths.{field}: write a header as "{HEADERS}NAME"')
            if field not in self.inputs:
                raise ValueError(f"paths: {unknown('field', field, self.inputs)}")
            if path.startswith(RECORD) and self.explode is None:
                raise ValueError(f'paths.{field}: "{RECORD}" is for a stream with `explode`. Leave it out')
        if self.explode == WHOLE_RECORD and self.format == "protobuf":
            raise ValueError("explode: a Protobuf record is never a list. Name its repeated field")
        if self.key_format and any(path.startswith(f"{KEY}.") for path in self.paths.values()):
            raise ValueError(f'a key with a `key_format` is one value, so its path is "{KEY}"')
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
    def declared(self) -> dict[str, FieldType]:
        """The fields that are read from records, with the types that they are read as."""
        own = {name: expression.inputs.get(name) for name, expression in self.expressions.items()}
        types = {field: own.get(field, kind) for field, kind in self.fields.items()}
        return {field: kind for field, kind in types.items() if kind is not None and kind != "time"}

    @property
    def inputs(self) -> dict[str, str]:
        """Where in a record each field is found, the time among them."""
        names = [*self.declared, self.time] if self.time else self.declared
        return {name: self.paths.get(name, name) for name in names}

    @property
    def deciding(self) -> list[str]:
        """The column of `where`, and the fields that it reads."""
        return self.behind([condition_column(self.where)]) if self.where else []

    def behind(self, columns: Iterable[str]) -> list[str]:
        """These fields or conditions, and all that they are derived from."""
        found = list(dict.fromkeys(columns))
        for name in found:
            if expression := self.expressions.get(name):
                found.extend(read for read in expression.inputs if read not in found)
        return found

    def narrowed(self, fields: Iterable[str]) -> "Stream":
        """For reading these fields alone, from every row. It needs a time only if one is derived from it."""
        needed = self.behind(fields)
        expressions = {name: each for name, each in self.expressions.items() if name in needed}
        is_timed = any("time" in each.inputs.values() for each in expressions.values())
        timeless = dict.fromkeys(("time", "time_unit", "time_format", "time_zone"))
        return msgspec.structs.replace(
            self,
            fields={name: self.fields[name] for name in needed if name in self.fields},
            paths={name: path for name, path in self.paths.items() if name in needed},
            where=None,
            derive={name: self.derive[name] for name in expressions},
            unique=None,
            rollups=(),
            expressions=expressions,
            **({} if is_timed else timeless),
        )

    def reading_of(self, columns: Iterable[str]) -> dict[str, object]:
        """All that decides which rows there are, and these of their columns. Stored state is named by it."""
        where = self.where and condition_column(self.where)
        unique = self.unique and [self.unique.field, int(self.unique.within)]
        needed = self.behind(filter(None, [*columns, where, self.unique.field if self.unique else None]))
        types = {field: kind for field, kind in self.declared.items() if field in needed}
        paths = {name: path for name, path in self.paths.items() if name in types or name == self.time}
        derived = {name: self.expressions[name].meaning for name in needed if name in self.derive}
        reading = {
            "format": self.format,
            "time": self.time,
            "time_unit": self.time_unit,
            "time_format": self.time_format,
            "time_zone": self.time_zone,
            "fields": types,
            "paths": paths or None,
            "missing": sorted(self.missing) or None,
            "key_format": self.key_format if KEY in paths.values() else None,
            "explode": self.explode,
            "where": where,
            "derive": derived or None,
            "unique": unique,
        }
        return {key: value for key, value in reading.items() if value is not None}


def condition_column(where: str) -> str:
    """The name of the column of booleans that a batch has for a `where`."""
    return f"$where {meaning_of_text(where)}"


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

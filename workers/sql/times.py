"""Times, intervals and time buckets, in microseconds and UTC."""

import calendar
import math
import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from sqlglot import exp

from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.sql.syntax import Node, bare, only, unsupported

DAY = 86_400 * SECOND
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
FIRST_TIME = (datetime.min.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND
LAST_TIME = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND
_OUT_OF_RANGE = "a time in the query is outside the years 1 to 9999."
# DuckDB counts buckets of months from the first of these, and shorter ones from the second.
_JANUARY_2000 = 10_957 * DAY
_MONDAY = _JANUARY_2000 + 2 * DAY


class Interval(NamedTuple):
    months: int
    microseconds: int


_UNITS = {
    name: interval
    for names, interval in {
        "us microsecond": Interval(0, 1),
        "ms millisecond": Interval(0, 1000),
        "s sec second": Interval(0, SECOND),
        "m min minute": Interval(0, 60 * SECOND),
        "h hr hour": Interval(0, 3600 * SECOND),
        "d day": Interval(0, DAY),
        "w week": Interval(0, 7 * DAY),
        "mon month": Interval(1, 0),
        "quarter": Interval(3, 0),
        "y yr year": Interval(12, 0),
    }.items()
    for name in names.split()
}


class Buckets(NamedTuple):
    """The edges that `time_bucket` and `date_trunc` round down to."""

    width: Interval

    def floor(self, time: int) -> int:
        months, microseconds = self.width
        if not months:
            return time - (time - _MONDAY) % microseconds
        moment = _datetime(time)
        month = (moment.year - 2000) * 12 + moment.month - 1
        return shift(_JANUARY_2000, Interval(month - month % months, 0))

    def after(self, time: int) -> int:
        return shift(self.floor(time), self.width)

    @property
    def step(self) -> int:
        """The longest length that every edge is a multiple of."""
        return DAY if self.width.months else math.gcd(self.width.microseconds, _MONDAY)


def bucketing(node: Node) -> tuple[Buckets, Node] | None:
    """The buckets and the time that it rounds, if the node rounds a time down."""
    if isinstance(node, exp.DateBin):
        width = interval_of(only(node, "this", "expression").this)
        if min(width) != 0 or max(width) <= 0:
            raise unsupported(node, "A bucket is a positive number of months, or of shorter units.")
        return Buckets(width), node.expression
    if isinstance(node, exp.TimestampTrunc | exp.DateTrunc):
        only(node, "this", "unit", "unabbreviate", "input_type_preserved")
        return Buckets(_unit(node.args["unit"].name, node)), node.this
    if is_date(node):
        return Buckets(_UNITS["day"]), only(node, "this", "to", "_type").this
    return None


def is_date(node: Node) -> bool:
    return isinstance(node, exp.Date) or (type(node) is exp.Cast and node.to.is_type("date"))


def interval_of(node: Node) -> Interval:
    node = bare(node)
    length = bare(only(node, "this", "unit").this) if isinstance(node, exp.Interval) else node
    text = f"{length.name} {node.text('unit')}".strip() if isinstance(length, exp.Literal) else ""
    if not re.fullmatch(r"(?:-?\d{1,9} *[A-Za-z]+ *)+", text):
        raise unsupported(node, "Write an interval as INTERVAL '90 minutes'.")
    parts = [(int(count), _unit(unit, node)) for count, unit in re.findall(r"(-?\d+) *([A-Za-z]+)", text)]
    return Interval(
        sum(n * unit.months for n, unit in parts), sum(n * unit.microseconds for n, unit in parts)
    )


def shift(time: int, interval: Interval, sign: int = 1) -> int:
    if interval.months:
        moment = _datetime(time)
        year, month = divmod(moment.year * 12 + moment.month - 1 + sign * interval.months, 12)
        if not 1 <= year <= 9999:
            raise SketchwoodError(_OUT_OF_RANGE)
        day = min(moment.day, calendar.monthrange(year, month + 1)[1])
        time = (moment.replace(year, month + 1, day) - _EPOCH) // _MICROSECOND
    return time + sign * interval.microseconds


def parse_time(text: str) -> int:
    try:
        moment = datetime.fromisoformat(text.strip().removesuffix(" UTC"))
    except ValueError:
        raise SketchwoodError(f"{text!r} is not a time. Write it as '2026-03-01 09:45'.") from None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MICROSECOND


def format_time(time: int) -> str:
    return _datetime(time).isoformat().replace("+00:00", "Z")


def _datetime(time: int) -> datetime:
    try:
        return _EPOCH + time * _MICROSECOND
    except OverflowError:
        raise SketchwoodError(_OUT_OF_RANGE) from None


def _unit(name: str, node: Node) -> Interval:
    if unit := _UNITS.get(name.lower()) or _UNITS.get(name.lower().removesuffix("s")):
        return unit
    raise unsupported(node, "The units are second, minute, hour, day, week, month, quarter and year.")

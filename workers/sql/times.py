"""What an expression asks of the event time: a range, the instants at which it changes, or its buckets."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, cast

from sqlglot import exp

from sketchwood.schemas.buckets import MONDAY, Grid
from sketchwood.schemas.duration import DAY, SECOND, Period, check_time_zone
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.rollup import Rollup
from sketchwood.schemas.zones import changes_between
from sketchwood.workers.sql.database import Database
from sketchwood.workers.sql.syntax import COMPARISONS, Node, function_name, names_in, substituted, text_of

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
FIRST_TIME, LAST_TIME = (
    (t.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND for t in (datetime.min, datetime.max)
)
ALWAYS = 2**62
_MINUTE, _HOUR = 60 * SECOND, 3600 * SECOND
_UNITS = {"second": "1s", "minute": "1m", "hour": "1h", "day": "1d", "week": "1w"}
_UNITS |= {"month": "1mo", "quarter": "1q", "year": "1y"}
_WEEKDAYS = ("dow", "isodow", "dayofweek", "weekday", "dayname")
_PARTS = _UNITS | dict.fromkeys((*_WEEKDAYS, "doy", "dayofyear", "dayofmonth"), "1d")
_PARTS |= dict.fromkeys(("weekofyear", "yearweek", "isoyear"), "1w") | dict.fromkeys(
    ("monthname", "last_day"), "1mo"
)
_FORMATS = {"1y": "Yy", "1mo": "YymbB", "1d": "YymbBdaAwujUWVGx", "1h": "HIp", "1m": "M", "1s": "SXTc"}
_SUGGESTED = ("1y", "1q", "1mo", "1w", "1d", "6h", "1h", "30m", "15m", "10m", "5m", "1m", "10s", "1s")
_MIRRORED = {exp.LT: exp.GT, exp.LTE: exp.GTE, exp.GT: exp.LT, exp.GTE: exp.LTE}


class _WallTime(NamedTuple):
    zone: str | None = None  # None while it is an instant, or in UTC
    shift: int = 0


class TimeUse:
    def __init__(self, database: Database, column: str) -> None:
        self._database, self._column = database, column
        self.start, self.end = -ALWAYS, ALWAYS  # of the rows that WHERE lets through
        self.cuts: set[int] = set()  # where other conditions change
        self.grids: dict[Grid, None] = {}  # within whose buckets the other expressions are constant
        self.is_bare = False  # whether one may change at any time
        self.is_used = self.names_a_period = False

    @property
    def all_cuts(self) -> set[int]:
        return {*self.cuts, self.start, self.end} - {-ALWAYS, ALWAYS}

    def narrows(self, condition: Node) -> bool:
        """Whether the condition is just a range. If so, `start` and `end` now stand for it."""
        tests = self._tests(condition)
        if not tests or isinstance(condition, exp.NEQ | exp.In):
            return False
        for kind, reached, passed in tests:
            self.start = max(
                self.start, {exp.GTE: reached, exp.EQ: reached, exp.GT: passed}.get(kind, -ALWAYS)
            )
            self.end = min(self.end, {exp.LT: reached, exp.EQ: passed, exp.LTE: passed}.get(kind, ALWAYS))
        return True

    def is_cut(self, node: Node) -> bool:
        """Whether it compares the time with constants. If so, `cuts` now has those."""
        for kind, reached, passed in (tests := self._tests(node)):
            self.cuts.update(
                [reached] * (kind not in (exp.GT, exp.LTE)), [passed] * (kind not in (exp.GTE, exp.LT))
            )
        return bool(tests)

    def is_bucketed(self, node: Node, is_condition: bool) -> bool:
        """Whether it is constant in the buckets of a grid. If so, `grids` now has that."""
        if grid := self._grid(node)[0]:
            self.grids[grid], self.is_used = None, True
            repeats = grid.every < DAY or any(day in text_of(node) for day in _WEEKDAYS)
            self.names_a_period |= is_condition and not repeats
        return bool(grid)

    def suggestion(self, now: int, bare_length: str) -> Rollup:
        """With the longest buckets that give exact values."""
        lengths = sorted({*map(Period.parse, _SUGGESTED), *(grid.every for grid in self.grids)}, reverse=True)
        minutes = {cut: (cut + SECOND) // _MINUTE * _MINUTE for cut in self.all_cuts}
        longest = Period.parse(bare_length) if self.is_bare else DAY if minutes or not self.grids else ALWAYS
        longest = min([longest, *(_MINUTE for cut, minute in minutes.items() if abs(cut - minute) > SECOND)])
        for every in (length for length in lengths if length <= min(longest, 366 * DAY)):
            for zone in dict.fromkeys([None, *(grid.zone for grid in self.grids), *self._zones]):
                own = (rollup := Rollup(every=every, time_zone=zone)).grid
                fits = own and all(own.nests_in(grid, now - 366 * DAY, now) for grid in self.grids)
                if own and fits and all(own.start(minute) == minute for minute in minutes.values()):
                    return rollup
        return Rollup(every=Period(SECOND))

    _zones: tuple[str, ...] = ()

    def _tests(self, node: Node) -> list[tuple[Any, int, int]]:
        """Each comparison, with the times from which its subject reaches the constant, and is past it."""
        subject, tests = node.args.get("this"), list[tuple[Any, Node]]()
        if isinstance(node, COMPARISONS):
            tests = [(type(node), node.expression)]
            if not names_in(subject):
                subject, tests = node.expression, [(_MIRRORED.get(type(node), type(node)), subject)]
        elif isinstance(node, exp.Between) and not node.args.get("symmetric"):
            tests = [(exp.GTE, node.args["low"]), (exp.LTE, node.args["high"])]
        elif isinstance(node, exp.In):
            tests = [(exp.EQ, each) for each in node.expressions]
        if not tests or names_in(*(constant for _, constant in tests)):
            return []
        grid, wall = self._grid(subject)
        if not (wall := wall or self._wall(subject)) or wall.shift:
            return []
        typed = text_of(
            substituted(
                subject, lambda n: exp.Var(this="(NULL::TIMESTAMPTZ)") if type(n) is exp.Column else None
            )
        )
        instant = f"TIMESTAMP AT TIME ZONE '{wall.zone}'" if wall.zone else "TIMESTAMPTZ"
        found: list[tuple[type, int, int]] = []
        for kind, constant in tests:
            sql = text_of(constant)
            time = self._database.value(f"epoch_us((CASE WHEN false THEN {typed} ELSE {sql} END)::{instant})")
            time = 0 if time is None and "NULL/*$" in sql else time  # a parameter that has no value yet
            if time is None or not FIRST_TIME <= time <= LAST_TIME or _is_near_a_change(wall.zone, time):
                return []
            found.append((kind, grid.ceil(time), grid.end(time)) if grid else (kind, time, time + 1))
        self.is_used, self._zones = True, (*self._zones, *filter(None, [wall.zone]))
        return found

    def _wall(self, node: Node) -> _WallTime | None:
        """If the node is the event time, perhaps in a zone, and moved by a fixed length."""
        if isinstance(node, exp.Column):
            return _WallTime() if node.name == self._column else None
        is_cast = (
            type(node) is exp.Cast
            and node.to.is_type("timestamp", "timestampntz")
            and not node.to.expressions
        )
        if not (is_cast or isinstance(node, exp.AtTimeZone | exp.Add | exp.Sub)) or not (
            wall := self._wall(node.this)
        ):
            return None
        if is_cast:
            return wall
        if isinstance(node, exp.AtTimeZone):
            return (
                _WallTime(zone)
                if type(node.this) is exp.Column and (zone := _zone(node.args["zone"])) != ""
                else None
            )
        if not isinstance(node.expression, exp.Interval) or names_in(node.expression):
            return None
        shift = self._length(text_of(node.expression))
        return (
            wall._replace(shift=wall.shift + (shift if type(node) is exp.Add else -shift)) if shift else None
        )

    def _grid(self, node: Node) -> tuple[Grid | None, _WallTime | None]:
        """The buckets in which the node is constant; and if it gives their starts, on which clock."""
        name, rounds, zone, every = function_name(node), False, None, None
        match name, node.expressions:
            case "", _ if type(node) is exp.Cast and node.to.is_type("date"):
                time, every, rounds = node.this, _period("1d"), True
            case "date_trunc" | "date_part", [exp.Literal() as unit, time]:
                rounds = name == "date_trunc"
                every = _period((_UNITS if rounds else _PARTS).get(unit.name.removesuffix("s")))
            case "time_bucket", [width, exp.Column() as time, exp.Cast() | exp.Interval() as start] if (
                time.name == self._column and not names_in(width, start)
            ):
                grid = self._moved_grid(width, start)
                return grid, _WallTime() if grid else None
            case "time_bucket", [width, time, *rest] if not names_in(width) and len(rest) < 2:
                every, rounds, zone = self._width(text_of(width)), True, _zone(rest[0]) if rest else None
                every = (
                    None
                    if rest and (zone == "" or type(time) is not exp.Column or (every or 0) < DAY)
                    else every
                )
            case "strftime", [time, exp.Literal() as form]:
                letters, known = set(re.findall(r"%-?(.)", form.name)), ""
                every = next(
                    (_period(e) for e, more in _FORMATS.items() if letters <= set(known := known + more)),
                    None,
                )
            case _, [time]:
                every = _period(_PARTS.get(name))
        if not every or not (wall := self._wall(time)) or wall.shift % SECOND:
            return None, None
        every = Period(DAY) if wall.shift and every.months else every
        return Grid(every, zone or wall.zone, MONDAY - wall.shift), wall if rounds else None

    def _moved_grid(self, width: Node, start: Node) -> Grid | None:
        """Of a `time_bucket` that is given an origin or an offset."""
        every, sql = self._width(text_of(width)), text_of(start)
        kind = self._database.value(f"typeof({sql})")
        if not every or every.months or not kind.startswith(("TIMESTAMP", "DATE", "INTERVAL")):
            return None
        origin = self._length(sql) if kind == "INTERVAL" else self._database.value(f"epoch_us({sql})")
        if origin is None or origin % SECOND:
            return None
        return Grid(every, None, origin + MONDAY * (kind == "INTERVAL"))

    def _length(self, interval: str) -> int | None:
        """None if it has months."""
        sql = f"CASE WHEN year({interval}) = 0 AND month({interval}) = 0 THEN epoch_us({interval}) END"
        return cast("int | None", self._database.value(sql))

    def _width(self, sql: str) -> Period | None:
        sql = f"({sql})::INTERVAL"
        months, length = self._database.value(f"[12 * year({sql}) + month({sql}), epoch_us({sql})]")
        if months is None or not (
            0 < months <= 60 if months else 0 < length <= 2000 * DAY and not length % SECOND
        ):
            return None
        return Period.of_months(months) if months else Period(length)


def _period(text: str | None) -> Period | None:
    return Period.parse(text) if text else None


def _zone(node: Node) -> str | None:
    """None for UTC, and empty if it is not known."""
    try:
        check_time_zone(name := node.name if node.is_string else "")
    except ValueError:
        return ""
    return None if name == "UTC" else name


def _is_near_a_change(zone: str | None, time: int) -> bool:
    """There, a time on the clock may come twice or never."""
    return bool(zone) and any(
        abs(at - time) <= _HOUR for at in changes_between(zone, time - DAY, time + DAY).times.tolist()
    )


def format_time(time: int) -> str:
    if not FIRST_TIME <= time <= LAST_TIME:
        raise SketchwoodError("a time in the query is outside the years 1 to 9999.")
    return (_EPOCH + time * _MICROSECOND).isoformat().replace("+00:00", "Z")

from datetime import UTC, datetime

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from sketchwood.schemas.buckets import Grid, earlier_by
from sketchwood.schemas.duration import DAY, SECOND, Period

MINUTE = 60 * SECOND
# Half an hour off; a change of half an hour; no midnight; two; a date that comes back; a day left out.
ZONES = [
    None,
    "America/New_York",
    "Asia/Kathmandu",
    "Australia/Lord_Howe",
    "America/Sao_Paulo",
    "America/Havana",
    "America/St_Johns",
    "Pacific/Apia",
]
INTERVALS = {
    "15m": "15 minutes",
    "1h": "1 hour",
    "6h": "6 hours",
    "1d": "1 day",
    "2d": "2 days",
    "1w": "1 week",
    "2w": "2 weeks",
    "1mo": "1 month",
    "1q": "3 months",
    "5mo": "5 months",
    "1y": "1 year",
}


def at(*parts):
    return int(datetime(*parts, tzinfo=UTC).timestamp()) * SECOND


def grid(every, zone=None):
    return Grid(Period.parse(every), zone)


START, END = at(2010, 1, 1), at(2012, 3, 1)
QUARTER_HOURS = np.arange(START, END, 15 * MINUTE)


def from_duckdb(times, *expressions):
    table = pa.table({"ts": pa.array(times, pa.timestamp("us", "UTC"))})
    columns = ", ".join(f"epoch_us({expression}) AS c{n}" for n, expression in enumerate(expressions))
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'UTC'")
        return database.from_arrow(table).project(columns).fetchnumpy().values()


@pytest.mark.parametrize("zone", ZONES)
def test_a_bucket_lasts_as_long_as_duckdb_rounds_the_zones_clock_to_one_time(zone):
    # St John's changed its clocks a minute after midnight.
    times = np.sort(np.r_[QUARTER_HOURS, QUARTER_HOURS[::2] + MINUTE])
    clock = f"ts AT TIME ZONE '{zone or 'UTC'}'"
    rounded = (f"time_bucket(INTERVAL '{interval}', {clock})" for interval in INTERVALS.values())
    clocks, *labels = from_duckdb(times, clock, *rounded)
    for every, label in zip(INTERVALS, labels, strict=True):
        is_edge = (np.diff(label) != 0) | ((np.diff(clocks - times) != 0) & (Period.parse(every) < DAY))
        edges = times[1:][is_edge]
        inside = times[(times >= edges[0]) & (times < edges[-1])]
        for each in (inside, inside + MINUTE - 1):
            passed = edges.searchsorted(each, "right")
            assert np.array_equal(grid(every, zone).start(each), edges[passed - 1]), every
            assert np.array_equal(grid(every, zone).end(each), edges[passed]), every


@pytest.mark.parametrize("zone", [None, "America/New_York", "Pacific/Kiritimati"])
@pytest.mark.parametrize("every", ["1h", "1d", "1w", "1mo", "5y"])
def test_the_first_and_last_years_have_buckets_too(every, zone):
    times = np.array([at(1, 1, 1), at(1969, 12, 31, 23), at(2500, 7, 1), at(9999, 12, 31, 23, 59)])
    buckets = grid(every, zone)
    starts, ends = buckets.start(times), buckets.end(times)
    assert ((starts <= times) & (times < ends)).all()
    assert starts.tolist() == buckets.start(ends - 1).tolist() == [buckets.ceil(s) for s in starts.tolist()]


def test_summer_time_goes_on_after_2037():
    assert grid("1d", "America/New_York").start(at(2500, 7, 1, 12)) == at(2500, 7, 1, 4)


def test_a_grid_is_said_to_nest_only_in_grids_whose_edges_it_has():
    grids = [grid(every, zone) for every in ("15m", "1h", "6h", "1d", "1w", "1mo", "1q") for zone in ZONES]
    edges = {each: np.unique(each.start(QUARTER_HOURS))[1:] for each in grids}
    for fine in grids:
        for coarse in grids:
            if fine.nests_in(coarse, START, END):
                assert np.array_equal(fine.start(edges[coarse]), edges[coarse]), (fine, coarse)
        assert all(fine.nests_in(level, START, END) for level in [fine, *fine.levels()])


@pytest.mark.parametrize(
    ("fine", "coarse", "nests"),
    [
        (("1h",), ("1d", "America/New_York"), True),
        (("1h", "America/New_York"), ("1mo",), True),
        (("1h",), ("1d", "Asia/Kolkata"), False),
        (("30m",), ("1w", "Asia/Kolkata"), True),
        (("1d",), ("1d", "America/New_York"), False),
        (("1d", "US/Eastern"), ("1q", "America/New_York"), True),
        (("1mo", "UTC"), ("1y",), True),
        (("1w",), ("2w",), True),
        (("1w",), ("1mo",), False),
        (("2mo",), ("1q",), False),
    ],
)
def test_which_grids_nest(fine, coarse, nests):
    assert grid(*fine).nests_in(grid(*coarse), START, END) is nests


def test_weeks_are_joined_where_weeks_from_a_thursday_cross_them():
    weeks = grid("1w").around(np.array([at(2024, 1, 4), at(2024, 1, 11), at(2024, 2, 8)]))
    assert weeks.joined == (at(2024, 1, 1), at(2024, 1, 22), at(2024, 2, 5), at(2024, 2, 19))
    assert (weeks.start(at(2024, 1, 16)), weeks.end(at(2024, 1, 2))) == weeks.joined[:2]
    assert weeks.nests_in(grid("1w"), at(2024, 1, 22), at(2024, 2, 5))
    assert not weeks.nests_in(grid("1w"), at(2024, 1, 21), at(2024, 2, 5))


def test_months_earlier_is_never_later_for_an_earlier_time():
    times = np.array([at(2024, 3, 15, 9), at(2024, 3, 30, 23), at(2024, 3, 31, 1), at(2024, 4, 1)])
    end = at(2024, 3, 1)
    assert earlier_by(Period.parse("1mo"), times).tolist() == [at(2024, 2, 15, 9), end - 1, end - 1, end]

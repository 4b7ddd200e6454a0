"""A value with no bounds is DuckDB's, whatever bucket edges, horizons, group limits and backfills do."""

import numpy as np
import pytest

from sketchwood.schemas.errors import SketchwoodError

HOUR, DAY = np.timedelta64(1, "h"), np.timedelta64(1, "D")
NOVEMBER = "ts >= '2025-11-01' AND ts < '2025-12-01'"
WEEK_AND_EVER = """
by = ["platform"]
every = "1d"
keep = "7d"
distinct = ["user"]
---
every = "1d"
distinct = ["user"]
"""


def holds(answer, truth, row=0, column=0):
    low, high = answer.bounds[row][column]
    return low <= truth and (high is None or truth <= high)


@pytest.fixture
def november(stream):
    """A hundred new users a day, half of them on the web."""
    users = np.arange(3000)
    times = np.datetime64("2025-11-01", "us") + users // 100 * DAY
    with stream(WEEK_AND_EVER, user=users, platform=np.where(users % 2, "web", "app"), ts=times) as t:
        yield t


def test_a_ratio_of_two_rollups_is_over_one_range_or_is_refused(november):
    users = "SELECT count(DISTINCT user) FROM t WHERE"
    for parts in (
        f"({users} platform = 'web') / ({users} true)",
        f"1 / (({users} true) / ({users} platform = 'web'))",
    ):
        answer = november.ask(f"SELECT {parts}")
        assert (answer.rows, answer.bounds, answer.covers.start) == (
            [[0.5]],
            [[None]],
            "2025-11-23T00:00:00Z",
        )
    with pytest.raises(SketchwoodError, match=r"different times.*2025-11-23"):
        november.ask(f"SELECT ({users} platform = 'web' AND {NOVEMBER}) / ({users} {NOVEMBER})")
    november.agree(f"SELECT ({users} platform = 'web' AND ts >= '2025-11-23') / ({users} {NOVEMBER})")


@pytest.mark.parametrize(
    "rest",
    [f"WHERE {NOVEMBER} GROUP BY platform", "GROUP BY platform, date_trunc('month', ts)"],
    ids=["range", "group"],
)
def test_a_month_that_the_horizon_cuts_is_not_shown_as_whole(november, rest):
    answer = november.ask(f"SELECT count(DISTINCT user) FROM t {rest}")
    assert answer.rows == [[400], [400]]
    assert holds(answer, 1500, row=0)
    assert holds(answer, 1500, row=1)


def test_a_range_that_has_wholly_expired_is_not_shown_as_empty(november):
    expired = "FROM t WHERE ts >= '2025-11-01' AND ts < '2025-11-08' AND platform = 'web'"
    assert holds(november.ask(f"SELECT count(*) {expired}"), 350)
    with pytest.raises(SketchwoodError, match="before 2025-11-23T00:00:00Z are not kept"):
        november.ask(f"SELECT platform, count(*) {expired} GROUP BY platform")


def test_what_the_horizon_does_not_cut_stays_exact(november):
    assert november.ask("SELECT count(*) FROM t WHERE platform = 'web'").bounds == [[None]]
    by_day = november.ask(
        f"SELECT ts::DATE, count(*) FROM t WHERE {NOVEMBER} AND platform = 'web' GROUP BY 1"
    )
    assert by_day.bounds == [[None, None]] * 8
    november.agree(f"SELECT count(DISTINCT user) FROM t WHERE {NOVEMBER}")


def test_a_range_that_is_longer_than_keep_is_exact_until_a_row_has_expired(stream):
    times = np.datetime64("2025-11-20", "us") + np.arange(100) * HOUR
    with stream('every = "1d"\nkeep = "7d"', ts=times, x=[1] * 100) as t:
        assert t.agree(f"SELECT count(*) FROM t WHERE {NOVEMBER}").warnings == []


@pytest.mark.parametrize(
    ("where", "truth", "bounds"),
    [
        ("ts >= '2025-03-02 00:00-05' AND ts < '2025-03-03 00:00-05'", 24, [0, 48]),
        ("ts BETWEEN '2025-03-02' AND '2025-03-04'", 49, [48, 72]),
    ],
)
def test_a_range_off_the_buckets_edges_has_bounds_from_the_buckets_that_it_cuts(stream, where, truth, bounds):
    times = np.datetime64("2025-03-01", "us") + np.arange(24 * 5) * HOUR
    with stream('every = "1d"', ts=times, x=[1] * len(times)) as t:
        answer = t.check(f"SELECT count(*) FROM t WHERE {where}")
    assert answer.bounds == [[bounds]]
    assert abs(answer.rows[0][0] - truth) <= 1


def test_a_cells_first_and_last_time_can_make_such_a_range_exact(stream):
    office_hours = np.array([day * DAY + hour * HOUR for day in range(5) for hour in range(14, 22)])
    with stream(
        'every = "1d"\ntotals = ["x"]', ts=np.datetime64("2025-03-01", "us") + office_hours, x=range(40)
    ) as t:
        t.agree(
            "SELECT count(*), sum(x) FROM t WHERE ts >= '2025-03-02 00:00-05' AND ts < '2025-03-03 00:00-05'"
        )
        t.agree("SELECT count(*), max(ts) FROM t WHERE ts BETWEEN '2025-03-02' AND '2025-03-04'")


def test_the_last_hour_has_narrow_bounds_on_every_kind_of_aggregate(stream, monkeypatch):
    random, now = np.random.default_rng(0), np.datetime64("2026-03-01T12:00:30", "us")
    times = now - random.integers(2 * 3600 * 10**6, size=12_000).astype("timedelta64[us]")
    columns = {"user": random.integers(3000, size=len(times)), "spent": random.uniform(10, 20, len(times))}
    rollup = 'every = "1m"\nquantiles = ["spent"]\nper = { user = ["spent"] }'
    with stream(rollup, 2, ts=times, **columns) as t:
        monkeypatch.setattr(t.view, "now", lambda: int(now.astype(np.int64)))
        rows = "FROM t WHERE ts >= now() - INTERVAL '1 hour'"
        for sql in (
            f"SELECT count(*), count(DISTINCT user), sum(spent), avg(spent), median(spent) {rows}",
            f"SELECT count(*), sum(spent) FROM t WHERE user IN (SELECT user {rows})",
            f"SELECT count(*), median(total) FROM (SELECT user, sum(spent) AS total {rows} GROUP BY user)",
        ):
            answer, [truths] = t.ask(sql), t.truth(sql.replace("now()", f"TIMESTAMP '{now}'"))
            for truth, (low, high) in zip(truths, answer.bounds[0], strict=True):
                assert 0.9 * truth < low <= truth <= high < 1.1 * truth


def test_a_group_past_the_limit_has_bounds_that_allow_for_the_shared_cell(stream):
    sites = np.arange(300) % 30
    with stream('by = ["site"]\nmax_groups = 10\ntotals = ["x"]', site=sites, x=sites * 0 + 2) as t:
        late = t.ask("SELECT count(*), sum(x) FROM t WHERE site = 25")
        assert late.bounds == [[[0, 200], [0, 400]]]
        assert holds(t.ask("SELECT count(DISTINCT site) FROM t"), 30)
        assert "every group is shown" in t.check("SELECT site, count(*) FROM t GROUP BY site", 1).warnings[-1]
        with pytest.raises(SketchwoodError, match="max_groups"):
            t.ask("SELECT site, count(*) FROM t WHERE site = 25 GROUP BY site")
        assert t.agree("SELECT count(*), sum(x) FROM t").warnings == []


@pytest.mark.parametrize("every", ["1w", "9d", "1d"])
@pytest.mark.parametrize("day", ["0001-01-01", "9999-12-31"])
def test_a_row_at_either_end_of_time_counts(stream, every, day):
    times = np.array([day, "2025-03-01", "2025-03-02"], "datetime64[us]")
    with stream(f'every = "{every}"', ts=times, x=[1, 2, 3]) as t:
        t.agree("SELECT count(*), min(ts), max(ts) FROM t")
        t.agree("SELECT count(*) FROM t WHERE ts < '2020-01-01'")


def test_sample_rows_are_each_tested_against_the_range(stream):
    times = np.datetime64("2025-03-01", "us") + np.arange(48) * HOUR
    with stream('every = "1d"\nsample = ["x"]', ts=times, x=range(48)) as t:
        t.agree("SELECT x FROM t WHERE ts BETWEEN '2025-03-01 20:00' AND '2025-03-02 02:00' ORDER BY x")


@pytest.mark.parametrize("aggregate", ["theta_sketch(x)", "missing(x)"])
def test_what_has_no_bounds_is_refused_where_the_rows_are_in_doubt(stream, aggregate):
    times = np.datetime64("2025-03-01", "us") + np.arange(48) * HOUR
    with stream('every = "1d"\ndistinct = ["x"]\nsequence = ["x"]', ts=times, x=range(48)) as t:
        assert t.ask(f"SELECT {aggregate} FROM t WHERE ts >= '2025-03-02'").bounds == [[None]]
        with pytest.raises(SketchwoodError, match="edges of buckets"):
            t.ask(f"SELECT {aggregate} FROM t WHERE ts >= '2025-03-01 12:00'")

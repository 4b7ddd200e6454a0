import base64
import subprocess
import sys

import datasketches
import numpy as np
import pytest

from sketchwood.schemas.errors import SketchwoodError

APPS, MUSIC = (f"SELECT user FROM visits WHERE site = '{site}'" for site in ("Apps", "Music"))
BUYERS = "user IN (SELECT user FROM purchases WHERE site = 'Apps')"
PER_USER = f"(SELECT user, sum(spent) AS total FROM visits WHERE {BUYERS} GROUP BY user)"


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("SELECT count(DISTINCT user) FROM visits WHERE site = 'Apps' AND ts >= '2026-03-01 09:45'", [[0]]),
        (f"SELECT count(*) FROM ({APPS} INTERSECT {MUSIC})", [[1]]),
        (f"SELECT count(*) FROM ({APPS} EXCEPT {MUSIC})", [[1]]),
        (f"SELECT count(*) FROM ({APPS} UNION {MUSIC} INTERSECT {MUSIC})", [[3]]),
        (
            "SELECT site, quantile_disc(spent, 0.95) FROM visits GROUP BY 1 ORDER BY 1",
            [["Apps", 179], ["Music", 89]],
        ),
        ("SELECT count(*) FROM purchases WHERE item = 'Minecraft'", [[2]]),
        (f"SELECT avg(spent) FROM visits WHERE {BUYERS}", [[89]]),
        (f"SELECT round(avg(total), 2), median(total) FROM {PER_USER}", [[118.67, 148]]),
        ("SELECT count(*), median(spent), sum(spent) FROM visits WHERE site = 'Books'", [[0, None, None]]),
    ],
)
def test_two_small_streams_give_these_exact_values(small, sql, rows):
    answer = small.agree(sql)
    assert (answer.rows, answer.warnings) == (rows, [])


@pytest.mark.parametrize(
    "sql",
    [
        "select V.Site, COUNT(1) from VISITS as v group by site order by all desc; -- a comment",
        "FROM visits SELECT DISTINCT site ORDER BY site",
        "SELECT site = 'Apps' AS app, site = 'apps', count() FROM visits GROUP BY ALL ORDER BY app",
        "SELECT time_bucket(INTERVAL '90 minutes', ts) AS t, count(*) FROM visits GROUP BY t ORDER BY t",
        "SELECT time_bucket(INTERVAL '1 day', ts, INTERVAL '5 hours') AS t, count(*) FROM visits "
        "GROUP BY t ORDER BY t",
        "SELECT time_bucket(INTERVAL '5 hours', ts, TIMESTAMPTZ '2026-03-01 02:00+00') AS t, count(*) "
        "FROM visits WHERE time_bucket(INTERVAL '2 days', ts, DATE '2026-01-01') > '2026-02-27' "
        "GROUP BY t ORDER BY t",
        "SELECT time_bucket(INTERVAL '7 hours', ts), date_trunc('quarter', ts), ts::DATE FROM visits "
        "GROUP BY ALL ORDER BY 1",
        "SELECT count(*) FROM visits WHERE ts >= TIMESTAMPTZ '2026-03-01 11:00:00+01' "
        "- INTERVAL '1 hour 1 minute'",
        "SELECT count(*) FROM visits WHERE ts < DATE '2026-01-31' + INTERVAL 1 MONTH OR site ILIKE 'a_p%'",
        "SELECT count(*) FROM visits WHERE ts < '9999-12-31 23:59:59'",
        "SELECT coalesce(nullif(max(ts)::DATE, '2026-03-01'), max(ts)) FROM visits",
        "SELECT sum(spent) AS spent FROM visits GROUP BY site HAVING sum(spent) > 0 ORDER BY spent",
        "SELECT count(*) AS n, n * 2 + 1, -n / 8, abs(1 - n), nullif(n, 4), n::DOUBLE FROM visits",
        "SELECT coalesce(sum(spent) FILTER (site = 'x'), 0), mean(spent), min(ts), max(site) FROM visits",
        "SELECT percentile_disc(0.3) WITHIN GROUP (ORDER BY spent), quantile(spent, [0, 1]) FROM visits",
        "SELECT histogram(spent, [59, 30, 120]), histogram(spent, [500]) FROM visits",
        "SELECT count(*) FROM visits WHERE spent NOT BETWEEN 30 AND '89'",
        "SELECT approx_top_k(item, 1) FROM purchases",
        "SELECT item, sum(revenue) AS r FROM purchases GROUP BY item HAVING count(*) < 9 ORDER BY r",
        "SELECT count(DISTINCT user) FROM (SELECT user FROM visits UNION ALL SELECT user FROM purchases)",
        "SELECT count(*) FROM (SELECT DISTINCT user FROM visits) AS users",
        "SELECT (SELECT count(*) FROM purchases) / (SELECT count(DISTINCT user) FROM visits)",
        "SELECT count(*) FROM purchases WHERE site = 'Apps' AND 1 = 0",
        "SELECT count(DISTINCT user) FROM purchases WHERE user IN "
        "(SELECT user FROM visits GROUP BY user HAVING sum(spent) > 100)",
        f"SELECT histogram(total, [100]), min(total) FROM {PER_USER} WHERE total < 179",
        "SELECT ts, user, spent * 2 FROM visits WHERE site = 'Music' AND spent > 30",
        "SELECT user FROM visits ORDER BY spent DESC LIMIT 2",
    ],
)
def test_other_spellings_give_duckdbs_answer(small, sql):
    small.agree(sql)


def test_an_answer_covers_every_stream_that_it_read(small):
    covers = small.ask(f"SELECT count(*) FROM visits WHERE {BUYERS}").covers
    assert (covers.start, covers.end, covers.missing) == ("2026-03-01T09:00:00Z", "2026-03-01T13:01:00Z", [])
    assert covers.offsets == {"visits": {0: 2, 1: 2}, "purchases": {0: 2, 1: 2}}


def test_the_rollup_that_still_has_the_range_and_fits_it_best_is_chosen(stream, monkeypatch):
    now = np.datetime64("2026-03-01T12:00", "us")
    times = np.repeat(now - np.arange(3000, 0, -1).astype("timedelta64[m]"), 3)
    with stream('every = "1d" --- every = "1m"\nkeep = "3h"', ts=times, x=[1] * len(times)) as t:
        monkeypatch.setattr(t.view, "now", lambda: int(now.astype(np.int64)))
        assert t.agree("SELECT count(*) FROM t").warnings == []
        assert t.ask("SELECT count(*) FROM t WHERE ts >= now() - INTERVAL 1 HOUR").rows == [[180]]
        by_hour = t.ask("SELECT date_trunc('hour', ts) FROM t WHERE ts >= '2000-01-01' GROUP BY 1")
    assert by_hour.warnings[0] == f"Rows of t before {by_hour.covers.start} are not kept."


def test_large_amounts_come_back_as_they_went_in(stream):
    with stream('quantiles = ["x", "n"]', 2, x=[16_777_217.0] * 3, n=[2**63 - 1, 2**63 - 2, 2**53 + 1]) as t:
        t.agree("SELECT median(x), sum(n), min(n), max(n), avg(n) FROM t")
        [[(low, high)]] = t.ask("SELECT quantile_disc(n, 0.1) FROM t").bounds
        assert low <= 2**53 + 1 <= high
        with pytest.raises(SketchwoodError, match="2\\^53"):
            t.ask(f"SELECT count(*) FROM t WHERE n <= {2**53}")


def test_a_hundred_users_inside_a_million_get_bounds_and_a_warning(stream):
    users = np.append(np.arange(10**6), np.arange(100))
    with stream('by = ["few"]\ndistinct = ["user"]', user=users, few=np.arange(len(users)) >= 10**6) as t:
        answer = t.ask("SELECT count(*) FROM (SELECT user FROM t WHERE few INTERSECT SELECT user FROM t)")
    [[(low, high)]] = answer.bounds
    assert low < high == 100
    assert "go by the bounds" in answer.warnings[0]


@pytest.mark.parametrize("buyers", [5, 25, 100])
def test_bounds_on_a_joined_sum_hold_when_few_keys_are_sampled_and_all_are_heavy(stream, buyers):
    shops, users = 60, np.arange(60 * 2000)
    shop, buys = users // 2000, users % 2000 < buyers
    spent = np.random.default_rng(0).lognormal(0, 1.5, len(users)) * np.where(buys, 1000, 1)
    rollup = 'by = ["shop", "buys"]\nper = { user = ["spent"] }\ndistinct_error = "35%"'  # keeps 64 keys
    with stream(rollup, user=users, shop=shop, buys=buys, spent=spent) as t:
        for number in range(shops):
            rows = f"FROM t WHERE shop = {number}"
            joined = f"{rows} AND user IN (SELECT user {rows} AND buys)"
            t.check(f"SELECT sum(spent) {joined}")
            t.check(f"SELECT sum(total) FROM (SELECT user, sum(spent) AS total {joined} GROUP BY user)")
    assert t.tally["held"] >= 0.95 * 2 * shops


def test_bounds_on_a_joined_mean_hold_when_the_sample_misses_its_few_heavy_keys(stream):
    shops, users = 80, np.arange(80 * 4000)
    shop, rank = np.divmod(users, 4000)
    spent = np.random.default_rng(0).lognormal(0, 1, len(users)) * np.where(rank < 8, 100_000, 1)
    rollup = 'by = ["shop", "buys"]\nper = { user = ["spent"] }\ndistinct_error = "20%"'  # keeps 256 keys
    with stream(rollup, user=users, shop=shop, buys=rank < 800, spent=spent) as t:
        for number in range(shops):
            rows = f"FROM t WHERE shop = {number}"
            t.check(f"SELECT avg(spent) {rows} AND user IN (SELECT user {rows} AND buys)")
    assert t.tally["held"] >= 0.95 * shops


def test_the_top_of_data_with_no_heavy_hitters_has_honest_bounds_and_a_warning(stream):
    with stream('frequent = ["page"]', 4, page=np.arange(30_000) // 3) as t:
        answer = t.check("SELECT page, count(*) AS n FROM t GROUP BY page ORDER BY n DESC LIMIT 10", keys=1)
        assert (len(answer.rows), t.tally["missed"]) == (10, 0)
        assert "order is not certain" in answer.warnings[0]
        assert "order is not certain" in t.ask("SELECT approx_top_k(page, 3) FROM t").warnings[0]


def test_deletions_subtract_and_count_min_narrows_the_bounds(stream):
    items = np.arange(20_000) % 10_001
    columns = {"item": np.concatenate([items, items, [7]]), "n": np.repeat([9, -9, 3], [20_000, 20_000, 1])}
    widths = []
    for setting in ("weighted", "turnstile"):
        with stream(f'{setting} = {{ item = ["n"] }}', 4, **columns) as t:
            [[(low, high)]] = t.ask("SELECT sum(n) FROM t WHERE item = 7").bounds
        assert low <= 3 <= high
        widths.append(high - low)
    assert widths[1] <= 2 < widths[0]


def test_the_items_that_changed_most_are_found(stream):
    steady = np.random.default_rng(0).zipf(1.3, 40_000) % 20_000
    pages = np.concatenate([steady, [-1] * 900, steady, [-2] * 500])
    times = np.repeat(np.array(["2026-03-01", "2026-03-02"], "datetime64[us]"), [40_900, 40_500])
    after, before = (f"count(*) FILTER (WHERE ts {side} '2026-03-02')" for side in (">=", "<"))
    sql = f"SELECT page, {after} - {before} AS change FROM t GROUP BY page ORDER BY abs(change) DESC LIMIT 2"
    with stream('every = "1d"\nfrequent = ["page"]', 4, page=pages, ts=times) as t:
        answer = t.check(sql, keys=1)
    assert (answer.rows, answer.warnings) == ([[-1, -900], [-2, 500]], [])


def test_sample_rows_are_real_and_uniform_over_cells_of_any_size(stream):
    numbers = np.arange(20_000)
    with stream('by = ["rare"]\nsample = ["n"]\nsample_size = 1000', 4, n=numbers, rare=numbers < 2000) as t:
        answer = t.ask("SELECT * FROM t USING SAMPLE 1000 ROWS")
        assert len(t.ask("SELECT n FROM t WHERE rare ORDER BY random() LIMIT 1000").rows) == 1000
        for ending in ("", "LIMIT 1001", "ORDER BY n LIMIT 1", "WHERE n = 5 LIMIT 2"):
            with pytest.raises(SketchwoodError, match="keeps a random 1,000"):
                t.ask(f"SELECT n FROM t {ending}")
    assert answer.columns == ["ts", "n", "rare"]
    assert len({n for _, n, rare in answer.rows if rare == (n < 2000)}) == 1000
    assert 70 < sum(rare for _, _, rare in answer.rows) < 130


def test_lost_and_doubled_numbers_are_named_up_to_the_capacity(stream):
    feeds = {"few": [*range(5), *range(7, 5000), 99], "gap": [1, 100], "many": range(0, 5000, 2)}
    columns = {
        "feed": [f for f, seq in feeds.items() for _ in seq],
        "seq": [n for seq in feeds.values() for n in seq],
    }
    with stream('by = ["feed"]\nsequence = ["seq"]\nsequence_capacity = 3', 4, **columns) as t:
        answer = t.ask("SELECT feed, missing(seq), doubled(seq) FROM t GROUP BY feed")
    assert answer.rows == [["few", [5, 6], [99]], ["gap", [2, 3, 4], []], ["many", None, None]]
    assert "first 3 of 98" in str(answer.warnings)
    assert "more than 3 stretches" in str(answer.warnings)


def test_merged_sketches_open_in_the_library(large):
    sql = "SELECT theta_sketch(user), hll_sketch(page), kll_sketch(spent), frequent_sketch(page)"
    theta, hll, kll, frequent, tuples = map(
        base64.b64decode, large.ask(f"{sql}, tuple_sketch(user) FROM visits").rows[0]
    )
    [counts] = large.ask(
        "SELECT count(DISTINCT user), approx_count_distinct(page), count(spent), count(page) FROM visits"
    ).rows
    assert counts == [
        round(datasketches.compact_theta_sketch.deserialize(theta).get_estimate()),
        round(datasketches.hll_sketch.deserialize(hll).get_estimate()),
        datasketches.kll_doubles_sketch.deserialize(kll).n,
        datasketches.frequent_strings_sketch.deserialize(frequent).total_weight,
    ]
    assert theta[24:] == tuples[24 : len(theta)]


def test_show_tables_and_describe_tell_what_can_be_asked(small):
    assert [row[0] for row in small.ask("SHOW TABLES").rows] == ["visits", "purchases"]
    answers = {row[0]: row[-1] for row in small.ask("DESCRIBE visits").rows}
    assert "histogram" in answers["spent"]
    assert answers["items"] is None


def test_importing_loads_no_more_than_it_needs():
    for module, heavy in [("workers.sql", "numba"), ("workers.cli.answers", "numpy")]:
        check = f"import sys, sketchwood.{module}; sys.exit({heavy!r} in sys.modules)"
        assert subprocess.run([sys.executable, "-c", check]).returncode == 0

"""What DuckDB runs around the aggregates, and how bounds go through it."""

from datetime import UTC, date, datetime

import numpy as np
import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.parameters import parameters_of
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.sql import needs_of
from tests.support.oracle import both
from tests.support.queries import SHOP, shop

BOTH = "(SELECT 'v' AS source, ts, user FROM visits UNION ALL SELECT 'p', ts, user FROM purchases)"
BY_SITE = "(SELECT site, count(*) AS n, count(DISTINCT user) AS users FROM visits GROUP BY site)"
DAYS = "(SELECT DISTINCT ts::DATE AS day FROM visits) AS days"
FUNNEL = """SELECT count(viewed), count(*) FILTER (WHERE bought > viewed) FROM (SELECT user,
    min(ts) FILTER (WHERE NOT paid) AS viewed, max(CASE WHEN paid THEN ts END) AS bought
    FROM visits GROUP BY user)"""
FUNNEL_BY_JOIN = """WITH a AS (SELECT user, min(ts) AS t FROM visits WHERE NOT paid GROUP BY user)
    SELECT count(DISTINCT b.user) FROM a JOIN visits b ON b.user = a.user AND b.paid AND b.ts > a.t"""
RETENTION = """WITH f AS (SELECT user, min(ts)::DATE AS cohort FROM visits GROUP BY user)
    SELECT cohort, v.ts::DATE - cohort AS later, count(DISTINCT user) FROM f JOIN visits v USING (user)
    GROUP BY ALL ORDER BY 1, 2"""
WITH_TIMES = SHOP.replace('hll = ["page"]', 'hll = ["page"]\nfirst_last = ["user"]\nspread = ["spent"]')


@pytest.fixture(scope="module")
def exact(tmp_path_factory):
    with both(WITH_TIMES, shop(600, seed=5), tmp_path_factory.mktemp("exact"), 2) as pair:
        yield pair


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    text = WITH_TIMES.replace('every = "1h"', 'every = "1h"\ndistinct_error = "10%"')
    with both(text, shop(30_000, seed=6, hours=3), tmp_path_factory.mktemp("sampled")) as pair:
        yield pair


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT source, count(*) FROM {BOTH} WHERE ts < '2026-03-01' GROUP BY ROLLUP (1) ORDER BY 1",
        f"SELECT ts::DATE, count(DISTINCT user) FROM {BOTH} GROUP BY 1 ORDER BY 1",
        f"SELECT count(*) FROM (SELECT DISTINCT user FROM {BOTH})",
        "SELECT count(*) FROM visits WHERE user NOT IN (SELECT user FROM purchases)",
        "SELECT count(*) FROM (SELECT user FROM visits UNION SELECT user FROM purchases)",
        "SELECT count(*), sum(v.spent) FROM visits v, purchases p WHERE v.site = p.site",
        "SELECT count(*), count(p.site), count(DISTINCT site) FROM visits v LEFT JOIN "
        "(SELECT site FROM purchases WHERE site < 'M') p USING (site)",
        "SELECT count(*), count(DISTINCT user) FROM (SELECT DISTINCT user FROM visits) v "
        "FULL JOIN (SELECT DISTINCT user FROM purchases) p USING (user)",
        "SELECT count(*) FROM visits ANTI JOIN purchases USING (user)",
        "SELECT sum(spent) FROM visits v WHERE NOT EXISTS (SELECT * FROM purchases p WHERE p.user = v.user "
        "AND p.ts::DATE >= v.ts::DATE)",
        "SELECT day, (SELECT count(DISTINCT user) FROM visits WHERE ts::DATE BETWEEN day - 1 AND day) "
        f"FROM {DAYS} ORDER BY 1",
        f"SELECT day, count(DISTINCT user), median(spent) FROM {DAYS} JOIN visits "
        "ON ts >= day - INTERVAL 1 DAY AND ts < day GROUP BY 1 ORDER BY 1",
        "SELECT d::DATE, count(user) FROM generate_series(DATE '2026-02-26', DATE '2026-02-28', "
        "INTERVAL 1 DAY) AS c(d) LEFT JOIN visits ON ts::DATE = d GROUP BY 1 ORDER BY 1",
        f"SELECT count(*) FROM visits WHERE site IN (SELECT site FROM {BY_SITE} ORDER BY n DESC LIMIT 2)",
        f"SELECT site, (SELECT count(*) FROM {BY_SITE} b WHERE b.n > a.n) FROM {BY_SITE} a ORDER BY 1",
        f"SELECT * EXCLUDE (users) FROM {BY_SITE} WHERE n >= ALL (SELECT n FROM {BY_SITE})",
        f"SELECT site, x FROM {BY_SITE}, unnest([n, users]) AS u(x) ORDER BY ALL",
        "FROM (PIVOT (SELECT site, paid, count(*) AS n FROM visits GROUP BY ALL) ON paid USING sum(n)) "
        "ORDER BY site",
        "WITH RECURSIVE r(i) AS (SELECT count(*) FROM visits UNION ALL SELECT i // 2 FROM r WHERE i > 1) "
        "SELECT sum(i) FROM r",
        "SELECT DISTINCT ON (site) site, paid, count(*) AS n FROM visits GROUP BY ALL ORDER BY 1, n DESC, 2",
        f"SELECT site, sum(n) OVER w, lag(n IGNORE NULLS) OVER w FROM {BY_SITE} WINDOW w AS (ORDER BY site) "
        "ORDER BY 1",
        "SELECT string_agg(DISTINCT site.upper(), ', ' ORDER BY site.upper()), sum(length(site)) FROM visits",
        "SELECT stddev(spent), var_pop(spent), percentile_cont(0.9) WITHIN GROUP (ORDER BY items), "
        "quantile_cont(spent, [0.1, 0.333]) FROM visits",
        "SELECT count_if(paid), avg((spent > 20)::INT), sum(spent / 100), sum(IF(paid, items, -1)) "
        "FROM visits",
        "SELECT count(*) FROM visits WHERE site LIKE 'A!%' ESCAPE '!' OR 2 - (1 - 1) = 0 OR site IS NOT NULL",
        "SELECT extract(hour FROM ts AT TIME ZONE 'Asia/Tokyo'), strftime(ts, '%a'), count(*) FROM visits "
        "WHERE date_trunc('day', ts - INTERVAL 5 HOUR) = '2026-02-28' GROUP BY ALL ORDER BY ALL",
        "SELECT count(*) FROM visits WHERE ts::DATE = (SELECT max(ts)::DATE FROM visits)",
        "SELECT count(*) FROM visits WHERE spent > 2 * (SELECT avg(spent) FROM visits)",
        f"SELECT DATE '2026-01-01' + INTERVAL (n) DAY, INTERVAL (n + 1) HOUR > INTERVAL 9 DAY FROM {BY_SITE} "
        "ORDER BY 1",
        "SELECT count(*) FROM visits WHERE site = ANY(['Apps', 'Music'])",
        "SELECT string_agg(DISTINCT site, ',' ORDER BY site), list(DISTINCT paid ORDER BY paid) FROM visits",
        FUNNEL,
        FUNNEL_BY_JOIN,
        RETENTION,
    ],
    ids=lambda sql: sql[:70],
)
def test_composed_queries_give_duckdbs_answer(exact, sql):
    exact.agree(sql)


@pytest.mark.parametrize(("sql", "keys"), [(FUNNEL, 0), (FUNNEL_BY_JOIN, 0), (RETENTION, 2)])
def test_a_sample_of_keys_is_scaled_up(sampled, sql, keys):
    answer = sampled.check(sql, keys)
    assert sampled.misses == []
    assert all(high < 2 * low for row in answer.bounds for low, high in row[keys:])


def test_without_first_and_last_times_a_funnel_has_bounds_from_the_buckets(tmp_path):
    with both(SHOP, shop(600, seed=5, hours=3), tmp_path) as t:
        assert t.check(FUNNEL).bounds[0][1]
        assert t.misses == []


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT count(*) FROM {BY_SITE} WHERE users > 1000",
        f"SELECT sum(n) FROM (FROM {BY_SITE} ORDER BY users DESC LIMIT 1)",
        f"SELECT max(r) FROM (SELECT rank() OVER (ORDER BY users) AS r FROM {BY_SITE})",
        f"SELECT count(*) FROM {BY_SITE} a JOIN {BY_SITE} b ON a.users > 3 * b.users",
        f"SELECT count(*) FROM visits WHERE site IN (SELECT site FROM {BY_SITE} WHERE users > 1000)",
        "SELECT CASE WHEN count(DISTINCT user) > 5 THEN 'many' END FROM visits",
        "SELECT sin(count(DISTINCT user)) FROM visits",
        f"SELECT stddev(users) FROM {BY_SITE}",
    ],
    ids=lambda sql: sql[:70],
)
def test_what_an_estimate_has_decided_is_never_shown_as_exact(sampled, sql):
    assert sampled.check(sql).bounds[0][0] is not None
    assert sampled.misses == []


def test_bounds_hold_on_a_product_of_counts_that_a_few_missed_keys_outweigh(stream):
    groups, users = 20, np.arange(20 * 1500)
    user = users.repeat(np.minimum(np.random.default_rng(0).zipf(2.3, len(users)), 2000))
    rollup = 'by = ["g"]\nper = { user = [] }\ndistinct_error = "20%"'
    with stream(rollup, user=user, g=user % groups) as t:
        t.check("SELECT g, count(*) FROM t a JOIN t b USING (user, g) GROUP BY g", keys=1)
        t.check("SELECT g, sum(n * n) FROM (SELECT g, count(*) n FROM t GROUP BY g, user) GROUP BY g", keys=1)
    assert t.tally["held"] >= 0.95 * 2 * groups


@pytest.mark.parametrize("test", ["> {}", "< {}", "> {} - 1"])
def test_an_outer_join_to_a_row_in_doubt_has_bounds_for_either_outcome(sampled, test):
    [[guess]] = sampled.ask("SELECT count(DISTINCT user) FROM visits").rows
    right = f"SELECT 1 AS k, count(*) AS n FROM visits HAVING count(DISTINCT user) {test.format(guess)}"
    answer = sampled.ask(f"SELECT k, coalesce(n, 0) FROM (SELECT 1 AS k) LEFT JOIN ({right}) USING (k)")
    assert answer.bounds in ([[None, [None, None]]], [[None, [0, 30_000]]])


def test_bounds_can_be_columns(sampled):
    [[bounds]] = sampled.ask("SELECT count(DISTINCT user) / 2 FROM visits").bounds
    answer = sampled.ask(
        "SELECT lower_bound(n), upper_bound(n), upper_bound(c) - c "
        "FROM (SELECT count(DISTINCT user) / 2 AS n, count(*) AS c FROM visits)"
    )
    assert (answer.rows, answer.bounds) == ([[*bounds, 0]], [[None] * 3])


def test_the_columns_that_can_be_estimates_do_not_depend_on_the_data(exact, sampled):
    for t in (exact, sampled):
        answer = t.ask(f"SELECT site, n, users / n FROM {BY_SITE}")
        assert (answer.estimated, answer.aggregated) == ([False, False, True], [False, True, True])


def test_parameters_are_values_and_never_sql(exact):
    sql = "WITH v AS (FROM visits WHERE site IN ? AND ts >= ?) SELECT count(*), ?, ?::DATE FROM v LIMIT ?"
    given = [["Apps", "x' OR '1"], datetime(2026, 2, 28, tzinfo=UTC), "'; --", date(2026, 1, 2), 1]
    [[count]] = exact.truth("SELECT count(*) FROM visits WHERE site = 'Apps' AND ts >= '2026-02-28'")
    assert exact.ask(sql, parameters=parameters_of(given)).rows == [[count, "'; --", "2026-01-02"]]
    for parameters, message in [({}, r"\$a has no value"), ({"a": 1, "b": 2}, r"no parameter \$b")]:
        with pytest.raises(SketchwoodError, match=message):
            exact.ask("SELECT $a", parameters=parameters)


def test_one_select_draws_on_several_rollups(stream):
    rollups = 'by = ["g"]\ntotals = ["x"] --- by = ["g"]\ndistinct = ["u"]'
    with stream(rollups, g=["a", "a", "b", None], x=[1, 2, 3, 4], u=["p", "q", "q", None]) as t:
        t.agree("SELECT g, sum(x) / count(DISTINCT u) AS r, avg(x) FROM t GROUP BY ROLLUP (g) ORDER BY 1, 3")


def test_the_top_of_each_group_comes_from_sketches_that_have_dropped_items(stream):
    pages = np.random.default_rng(0).zipf(1.3, 30_000) % 9000
    sql = "SELECT g, page, count(*) AS n FROM t GROUP BY g, page "
    sql += "QUALIFY rank() OVER (PARTITION BY g ORDER BY n DESC) <= {}"
    rollup = 'by = ["g"]\nfrequent = ["page"]\nfrequent_error = "1%"'
    with stream(rollup, 4, page=pages, g=np.arange(len(pages)) % 3) as t:
        assert len(t.check(sql.format(3), keys=2).rows) == 9
        assert t.misses == []
        with pytest.raises(SketchwoodError, match="most frequent"):
            t.ask(sql.format(500))


@pytest.mark.parametrize(
    "place",
    [
        "rank() OVER (PARTITION BY g ORDER BY n DESC) <= 4",
        "rank() OVER (ORDER BY n DESC) < 9",
        "row_number() OVER (PARTITION BY g ORDER BY n DESC, page) = 5",
        "row_number() OVER (PARTITION BY g ORDER BY n DESC, page) <= 0",
        "row_number() OVER (PARTITION BY page ORDER BY n DESC, g) = 1",
        "dense_rank() OVER (PARTITION BY g ORDER BY n DESC) <= 3",
    ],
)
def test_the_top_of_each_group_is_exact_with_ties(stream, place):
    pages = np.random.default_rng(0).integers(0, 40, 300)
    with stream('by = ["g"]\nfrequent = ["page"]', page=pages, g=np.arange(len(pages)) % 3) as t:
        t.agree(f"SELECT g, page, count(*) AS n FROM t GROUP BY g, page QUALIFY {place} ORDER BY g, page")


SHAPED = """
name = "p"
[streams.t]
fields = { url = "text", n = "integer", price = "number" }
derive = { revenue = "n * price", query = "split_part(url, '?', 2)" }
[[streams.t.rollups]]
by = ["query"]
totals = ["revenue"]
[[streams.t.rollups]]
where = "revenue > 5"
totals = ["n"]
"""


@pytest.fixture
def shaped(tmp_path):
    rows = {"url": ["/a?x", "/b?x", "/c"], "n": [1, 2, 3], "price": [2.0, 3.0, 4.0]}
    rows |= {"revenue": [2.0, 6.0, 12.0], "query": ["x", "x", None], "ts": np.zeros(3, "datetime64[us]")}
    with both(SHAPED, {"t": rows}, tmp_path) as t:
        yield t


def test_an_expression_uses_the_derived_field_that_it_matches(shaped):
    shaped.agree("SELECT sum((t.PRICE * n)), max(n * price) FROM t")
    assert shaped.agree("SELECT query, count(*) FROM t GROUP BY 1 ORDER BY 1").rows == [["x", 2], [None, 1]]


def test_empty_text_which_a_derived_field_holds_as_null_is_in_doubt(shaped):
    assert shaped.check("SELECT count(*) FROM t WHERE split_part(url, '?', 2) = ''").bounds == [[[0, 1]]]
    shaped.agree("SELECT count(*) FROM t WHERE split_part(url, '?', 2) = 'x'")


def test_a_division_by_zero_which_a_derived_field_holds_as_null_is_in_doubt(tmp_path):
    text = """name = "p"
    [streams.t]
    fields = { g = "text", item = "text", a = "number", b = "integer" }
    derive = { share = "a / b" }
    rollups = [{ by = ["g"], quantiles = ["share"], weighted = { item = ["share"] } }]"""
    rows = {"g": ["x", "x", "y"], "item": ["i"] * 3}
    rows |= {"a": [1.0, 2.0, 6.0], "b": [1, 0, 2], "share": [1.0, None, 3.0]}
    with both(text, {"t": rows | {"ts": np.zeros(3, "datetime64[us]")}}, tmp_path) as t:
        answer = t.ask("SELECT count(a / b), sum(a / b), max(a / b), median(a / b) FROM t GROUP BY g")
        assert t.ask("SELECT sum(share) FROM t").bounds == [[None]]
        for weighted in "WHERE item = 'i' GROUP BY g", "GROUP BY g, item":
            assert t.ask(f"SELECT sum(a / b) FROM t {weighted} ORDER BY g").bounds == [[[None, None]], [None]]
    assert answer.rows == [[1, 1, 1, 1], [1, 3, 3, 3]]
    assert answer.bounds == [[[1, 2], *[[None, None]] * 3], [None] * 4]


def test_a_rollup_with_a_where_answers_only_a_query_that_has_it(shaped):
    shaped.agree("SELECT sum(n) FROM t WHERE price * n > 5")
    shaped.agree("SELECT count(*), sum(n) FILTER (WHERE revenue > 5) FROM t")
    for condition in ("true", "revenue > 4", "revenue > 5 OR n = 1"):
        with pytest.raises(SketchwoodError, match="lacks"):
            shaped.ask(f"SELECT sum(n) FROM t WHERE {condition}")


def test_needs_are_found_with_no_state_and_no_parameters():
    sql = """SELECT (ts AT TIME ZONE 'Asia/Kolkata')::DATE, sum(spent * items), count(DISTINCT user)
        FROM visits WHERE site = $site AND items > 3 GROUP BY 1"""
    [need] = needs_of(parse_pipeline(SHOP), sql)
    assert need.filters == {"site = $site": ["site = $site"], "items > 3": ["items > 3"]}
    assert need.summaries == {"totals": {"spent * items": []}, "distinct": {"user": []}}
    assert (str(need.every), need.time_zone, need.met) == ("1d", "Asia/Kolkata", False)

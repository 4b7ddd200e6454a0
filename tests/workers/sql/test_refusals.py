import numpy as np
import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.sql import limits

USERS = "SELECT user FROM purchases"


@pytest.mark.parametrize(
    ("sql", "named"),
    [
        ("", "one SQL statement"),
        ("SELECT 1; SELECT 2", "one SQL statement"),
        ("SELEC count(*) FRM visits", "not valid SQL"),
        ("SELECT 'open", "not valid SQL"),
        ("DELETE FROM visits", "DELETE"),
        ("EXPLAIN SELECT count(*) FROM visits", "not supported"),
        ("SELECT count(*) FROM vists", 'Did you mean "visits"'),
        ("SELECT count(usr) FROM visits", 'Did you mean "user"'),
        ("SELECT count(*) FROM read_csv('/etc/passwd')", "must name a stream"),
        ("SELECT count(*) FROM visits JOIN purchases USING (user)", '"user" in `per`'),
        ("SELECT count(*) FROM visits TABLESAMPLE (10%)", "SAMPLE"),
        ("SELECT count(*) FROM visits USING SAMPLE 10", "SAMPLE"),
        ("SELECT count(*) OVER () FROM visits", "rows are not kept"),
        ("SELECT site, count(*) FROM visits", "GROUP BY"),
        ("SELECT count(*) FROM visits GROUP BY 1", "not supported"),
        ("SELECT count(*) FROM visits GROUP BY ts", "time_bucket"),
        ("SELECT 1 FROM visits GROUP BY time_bucket('1 day', ts, INTERVAL '90 minutes')", 'every = "90m"'),
        ("SELECT count(*) FROM visits GROUP BY time_bucket(INTERVAL '30 minutes', ts)", 'every = "30m"'),
        ("SELECT count(*) FROM visits WHERE minute(ts) < 5", 'every = "1m"'),
        ("SELECT count(*) FROM visits WHERE ts > 'yesterday'", "invalid timestamp"),
        ("SELECT count(*) FROM visits WHERE ts > 5", "explicit cast"),
        ("SELECT count(*) FROM visits WHERE count(*) > 1", "HAVING"),
        ("SELECT count(*) FROM visits WHERE random() < 0.5", "random"),
        ("SELECT count(*) FROM visits WHERE spent > items", "lacks"),
        ("SELECT count(*) FROM visits WHERE spent > 1 AND page = 'a'", "lacks"),
        ("SELECT count(*) FROM visits WHERE spent > 1 OR site = 'a'", "lacks"),
        ("SELECT count(*) FROM visits LIMIT 10%", "not supported"),
        ("SELECT count(*) FROM visits LIMIT -1", "whole number"),
        ("SELECT avg(spent) FROM visits WHERE spent > 10", "lacks"),
        ("SELECT sum(DISTINCT spent) FROM visits", "lacks"),
        ("SELECT sum(spent * items) FROM visits", '"spent * items" in `totals`'),
        ("SELECT #1 + 1 FROM (SELECT count(DISTINCT user) FROM visits)", "#1 is not supported"),
        ("SELECT count(*) FROM visits GROUP BY ts + INTERVAL (hour(ts)) HOUR", "varies inside"),
        ("SELECT count(*) FROM visits GROUP BY epoch(ts) // 60", "varies inside"),
        ("SELECT sum(page) FROM visits", "needs number"),
        ("SELECT stddev(spent) FROM visits", "`spread`"),
        ("SELECT corr(spent, items) FROM visits", "No summary"),
        ("SELECT string_agg(site) FROM visits", "No summary"),
        ("SELECT max(site, 2) FROM visits", "No summary"),
        ("SELECT quantile_disc(spent, 0.5 ORDER BY spent DESC) FROM visits", "not supported"),
        ("SELECT percentile_disc(0.1) WITHIN GROUP (ORDER BY spent DESC) FROM visits", "DESC"),
        ("SELECT quantile_disc(spent, 2) FROM visits", "from 0 to 1"),
        ("SELECT histogram(items, [1.5]) FROM visits", "integer"),
        ("SELECT approx_top_k(page, 0) FROM visits", "at least 1"),
        ("SELECT page, count(*) FROM visits GROUP BY page", "most frequent"),
        ("SELECT page FROM visits GROUP BY page ORDER BY count(*) LIMIT 3", "most frequent"),
        ("SELECT page FROM visits GROUP BY page ORDER BY page LIMIT 3", "most frequent"),
        (f"{USERS} INTERSECT {USERS}", '"user" in `by`'),
        (f"SELECT count(*) FROM ({USERS} EXCEPT ALL {USERS})", "rows are not kept"),
        (f"SELECT count(*) FROM ({USERS} UNION {USERS} LIMIT 5)", '"user" in `by`'),
        (f"SELECT count(*) FROM ({USERS} UNION {USERS}) WHERE user = 'a'", '"user" in `by`'),
        (f"SELECT median(spent) FROM visits WHERE user IN ({USERS})", '"user" in `by`'),
        ("SELECT count(*) FROM (SELECT user, max(spent) FROM visits GROUP BY user)", '"user" in `by`'),
        ("PIVOT (SELECT site, count(DISTINCT user) n FROM visits GROUP BY 1) ON site USING sum(n)", "exact"),
        ("SELECT " + "(" * 500 + "1" + ")" * 500, "nested too deeply"),
        ("SELECT 1" + " + 1" * 200, "nested too deeply"),
        ("SELECT 1 AS a0" + "".join(f", a{n} * a{n} AS a{n + 1}" for n in range(40)), "terms"),
        ("SELECT 1" + " " * 20_000, "20,000"),
    ],
    ids=lambda text: text[:70],
)
def test_what_cannot_be_answered_is_refused_by_name(large, sql, named):
    with pytest.raises(SketchwoodError) as refusal:
        large.ask(sql)
    assert named in str(refusal.value)


def test_keys_of_different_types_are_not_matched(stream):
    with (
        stream('distinct = ["a", "b"]', a=[1], b=["1"]) as t,
        pytest.raises(SketchwoodError, match="one type"),
    ):
        t.ask("SELECT count(*) FROM (SELECT a FROM t INTERSECT SELECT b FROM t)")


@pytest.mark.parametrize("limit", ["MAX_SECONDS", "MAX_ROWS", "MAX_ANSWER_BYTES", "MAX_HELD_BYTES"])
def test_each_limit_stops_a_query(large, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 0)
    with pytest.raises(SketchwoodError, match="limit"):
        large.ask("SELECT site, median(spent) FROM visits GROUP BY site")


def test_sketches_are_merged_on_the_way_when_memory_is_short(stream, monkeypatch):
    monkeypatch.setattr(limits, "MAX_HELD_BYTES", 20_000)
    with stream(
        'by = ["g"]\ndistinct = ["x"]\ntotals = ["x"]', g=np.arange(9000) // 90, x=np.arange(9000) % 700
    ) as t:
        t.agree("SELECT count(DISTINCT x), sum(x), max(ts) FROM t")

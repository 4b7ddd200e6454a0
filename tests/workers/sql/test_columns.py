"""What is worked out for whole columns of cells and groups."""

import numpy as np
import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.sql import ordering, sketches

BIG = 2**62
TEXTS = ["a", "A", "a\\b", "a%b", "a\nb", "é", "É", None, "zz"]
VALUES = {
    "s": TEXTS,
    "i": [0, 1, -1, 2**53, 2**53 + 1, BIG, None, -BIG, 7],
    "x": [0.0, -0.0, 1.5, None, -2.5, 1e15, 7.0, 1.5, 0.1],
    "b": [True, False, None] * 3,
}
BY_ALL = 'by = ["s", "i", "x", "b"]'


def test_conditions_on_columns_give_duckdbs_answers(stream):
    conditions = [
        *(f"s {like} '{text}'" for like in ("LIKE", "NOT ILIKE") for text in ("a\\b", "a_b", "a%", "é", "%")),
        "s IN ('a', 'zz')",
        "s NOT IN ('a', 'zz')",
        "s NOT IN ('a', NULL)",
        "'a' IN (s, 'b')",
        "s > 'z' OR NULL",
        "s = NULL",
        "i = 9007199254740993",
        "i < 99999999999999999999",
        "i IN (1, 7.0, 0.5)",
        "i BETWEEN -1.5 AND 7",
        "x = 0",
        "x IN (0, 7)",
        "i / 2 > x",
        "1 / nullif(x, 0) IS NULL",
        "coalesce(x, 1) = 1",
        "round(abs(x)) = 3",
        "b IS NOT TRUE",
        "NOT (b AND x > 0)",
        "x + NULL IS NULL",
    ]
    with stream(BY_ALL, **VALUES) as t:
        for condition in conditions:
            t.agree(f"SELECT s, count(*) FROM t WHERE {condition} GROUP BY s ORDER BY s")


@pytest.mark.parametrize("key", ["s", "i", "x", "b", "NULL + x", "coalesce(x, 1)", "x > 0", "i::DOUBLE"])
def test_the_first_groups_are_duckdbs_wherever_nulls_go(stream, key):
    with stream(BY_ALL, **VALUES) as t:
        for order in ("k", "k DESC", "k NULLS FIRST", "n DESC, k DESC NULLS FIRST", "n, k"):
            for limit in ("LIMIT 0", "LIMIT 1", "LIMIT 2 OFFSET 1", "LIMIT 20"):
                t.agree(f"SELECT {key} AS k, count(*) AS n FROM t GROUP BY k ORDER BY {order} {limit}")


def test_the_count_of_a_key_leaves_out_null(stream):
    with stream(BY_ALL, **VALUES) as t:
        t.agree("SELECT b, count(b), count(b) FILTER (WHERE x > 0) FROM t GROUP BY b ORDER BY 2, 1 LIMIT 2")


def test_sums_past_64_bits_are_sorted_exactly(stream):
    values = [BIG, BIG, BIG, BIG, BIG, BIG + 1, 5, -BIG, -BIG, -BIG]
    with stream('by = ["g"]\ntotals = ["v"]', g=list("aaabbbcddd"), v=values) as t:
        t.agree("SELECT g, sum(v), avg(v) FROM t GROUP BY g HAVING sum(v) > 0 ORDER BY 2 DESC LIMIT 2")
        t.agree("SELECT g, max(v) * count(*) FROM t WHERE g = 'c' GROUP BY g")


def test_a_key_past_64_bits_is_refused_as_in_duckdb(stream):
    with stream(BY_ALL, **VALUES) as t, pytest.raises(SketchwoodError, match="Overflow"):
        t.ask("SELECT i * 4, count(*) FROM t GROUP BY 1")


@pytest.fixture
def crowd(stream):
    rng, rows = np.random.default_rng(0), 20_000
    with stream(
        'by = ["g"]\nevery = "1h"\ntotals = ["v"]\ndistinct = ["v"]',
        ts=rng.integers(2 * 3600 * 10**6, size=rows).astype("datetime64[us]"),
        g=(1000 * rng.random(rows) ** 3).astype(int),
        v=rng.integers(-3, 20, rows),
    ) as t:
        yield t


def test_a_top_ten_reads_the_sketches_of_few_groups(crowd, monkeypatch):
    made, start = [], sketches.GroupCells.__init__
    monkeypatch.setattr(sketches.GroupCells, "__init__", lambda *given: made.append(1) or start(*given))
    top = "SELECT g, count(DISTINCT v), sum(v) FROM t {} GROUP BY g ORDER BY {} DESC, g LIMIT 10"
    crowd.agree(top.format("WHERE g <> 3", "sum(v)"))
    assert len(made) == 10
    crowd.check(top.format("WHERE ts >= '1970-01-01 00:20'", "count(*)"), keys=1)
    assert len(made) < 100
    assert crowd.misses == []


def test_leaving_out_groups_that_cannot_be_shown_changes_no_answer(crowd, monkeypatch):
    queries = [
        f"SELECT g, {score} FROM t WHERE ts >= '1970-01-01 {start}' AND g < 150 GROUP BY g ORDER BY 2 {rest}"
        for score in ("count(*)", "sum(v)", "sum(v) FILTER (WHERE g > 5)")
        for start in ("00:01", "01:30")
        for rest in ("DESC LIMIT 1", "DESC LIMIT 5 OFFSET 3", "LIMIT 5")
    ]
    answers = [crowd.ask(sql) for sql in queries]
    monkeypatch.setattr(ordering, "_FEW_ROWS", 0)
    for sql, ours in zip(queries, answers, strict=True):
        of_all = crowd.ask(sql)
        assert (ours.rows, ours.bounds) == (of_all.rows, of_all.bounds), sql
        assert "FILTER" in sql or ours.warnings == of_all.warnings, sql

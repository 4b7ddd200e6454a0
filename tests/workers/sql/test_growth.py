import duckdb
import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.sql.growth import bound_growth
from sketchwood.workers.sql.spelling import respelled
from sketchwood.workers.sql.syntax import parse, text_of
from tests.workers.analysts.data import TABLES, queries

RECURSIVE = "WITH RECURSIVE r(n, s) AS (SELECT 1, 'ab' UNION ALL SELECT n + 1, {} FROM r WHERE n < 40) FROM r"


def bounded(sql):
    tree = respelled(parse(sql), "2026-01-01", {})
    bound_growth(tree)
    return text_of(tree)


def chained(step, count=30):
    steps = "".join(f", t{n + 1}(s) AS (SELECT {step} FROM t{n})" for n in range(count))
    return f"WITH t0 AS (SELECT 'ab' AS s){steps} FROM t{count}"


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT repeat('x', 1000000000)",
        "SELECT repeat(repeat('x', 1000), 1000)",
        "SELECT lpad('x', 2000000000, 'y')",
        "SELECT range(1000000000)",
        "SELECT printf('%999999999d', 1)",
        "SELECT format('{:{}}', 1, n) FROM t",
        "SELECT NULL::INTEGER[99999][99999]",
        "SELECT list_reduce(['a', 'b'], (s, t) -> s || s)",
        "SELECT [range(9999) FOR x IN range(9999)]",
        "SELECT " + ", ".join(["repeat(s, 1000)"] * 20) + " FROM t",
        "SELECT 'ab' AS s0" + "".join(f", s{n} || s{n} AS s{n + 1}" for n in range(30)),
        *(RECURSIVE.format(step) for step in ("s || s", "hex(s)", "repeat(s, 2)")),
        *map(chained, ["s || s", "concat(s, s)", "[s, s]", "replace(s, 'a', s)", "hex(s)", "[s]::TEXT"]),
    ],
    ids=lambda sql: sql[-40:],
)
def test_a_query_that_could_build_huge_values_is_refused(sql):
    with pytest.raises(SketchwoodError, match="limit of 512 MB"):
        bounded(sql)


@pytest.mark.parametrize(
    "value",
    [
        "repeat('#', n)",
        "rpad('a', n::INT, '.')",
        "range(n)",
        "range(0, -n, -1)",
        "generate_series(DATE '2025-01-01', DATE '2025-01-01' + n::INT, INTERVAL 1 DAY)",
    ],
)
def test_a_size_that_the_row_chooses_works_when_small_and_fails_when_large(value):
    small, large = (f"SELECT {value} FROM (SELECT {n} AS n)" for n in (5, 20_000))
    assert duckdb.sql(bounded(small)).fetchall() == duckdb.sql(small).fetchall()
    with pytest.raises(duckdb.Error, match="is limited to"):
        duckdb.sql(bounded(large)).fetchall()


def test_ordinary_queries_are_left_as_they_are():
    labels = " UNION ALL ".join(["SELECT a || '-' || b FROM t"] * 30)
    long = [
        labels,
        chained("coalesce(s, lower(s))"),
        chained("round(s / s, 2)::DOUBLE"),
        "FROM range(1000000000)",
        *(RECURSIVE.format(step) for step in ("s || '/x'", "(n * 2)::TEXT", "upper(s)")),
    ]
    for sql in [*long, *(sql for table in TABLES for sql in queries(table).values())]:
        assert bounded(sql) == text_of(respelled(parse(sql), "2026-01-01", {}))

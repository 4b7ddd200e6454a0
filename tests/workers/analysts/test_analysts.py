import tomllib
from collections import Counter

import pytest

from sketchwood.schemas.answers import Answer
from tests.workers.analysts.data import TABLES, duckdb_on, events
from tests.workers.analysts.judge import AGREEING, judge
from tests.workers.analysts.scoring import verdicts_on

MANY_VALUED = {"user_id", "session_id", "duration_ms", "revenue", "order_id", "customer_id", "sku"}
MANY_VALUED |= {"unit_price", "unit_cost", "client_ip", "url", "referrer", "bytes_sent", "latency_ms"}


def test_drafted_pipelines_answer_nine_in_ten_as_duckdb_does_and_none_wrongly(tmp_path):
    verdicts = {}
    for table, rows in TABLES.items():
        verdicts |= verdicts_on(table, rows(), tmp_path)
        rollups = tomllib.loads((tmp_path / f"{table}.toml").read_text())["streams"][table]["rollups"]
        assert len(rollups) <= 12
        assert not MANY_VALUED & {field for rollup in rollups for field in rollup.get("by", ())}
    assert len(verdicts) == 100
    assert {name: v for name, v in verdicts.items() if v.kind not in (*AGREEING, "refused")} == {}
    kinds = Counter(verdict.kind for verdict in verdicts.values())
    assert kinds["exact"] + kinds["within bounds"] >= 90
    assert kinds["within bounds"] >= 10
    assert sum(v.missed for v in verdicts.values()) <= 0.05 * sum(v.held for v in verdicts.values())


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda rows: (rows, None), "exact"),
        (lambda rows: (rows[::-1], None), "wrong"),
        (lambda rows: (rows[1:], None), "wrong"),
        (lambda rows: ([[key, n + 1] for key, n in rows], None), "wrong"),
        (lambda rows: ([[key, n + 1] for key, n in rows], 2), "within bounds"),
        (lambda rows: ([[key, n + 5] for key, n in rows], 2), "wrong"),
    ],
)
def test_the_judge_tells_right_from_wrong(change, kind):
    sql, database = (
        "SELECT platform, count(*) FROM events GROUP BY 1 ORDER BY 1",
        duckdb_on("events", events(99)),
    )
    rows, margin = change(database.sql(sql).fetchall())
    bounds = [[None, margin and [n - margin, n + margin]] for _, n in rows]
    answer = Answer(columns=["platform", "n"], types=["text", "integer"], rows=rows, bounds=bounds)
    assert judge(answer, sql, database).kind == kind

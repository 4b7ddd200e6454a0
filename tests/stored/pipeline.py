"""The pipeline, rows and questions of every fixture."""

import json
from pathlib import Path
from unittest import mock

import msgspec
import numpy as np
import pytest

FOLDER = Path(__file__).parent
ROWS = 600
PIPELINE = """
name = "stored"
[streams.rows]
time = "ts"
fields = { a = "number", b = "number", n = "integer", word = "text", who = "text", up = "boolean" }
[[streams.rows.rollups]]
by = ["up"]
every = "1m"
keep = "1h"
distinct = ["word"]
hll = ["n"]
quantiles = ["a"]
frequent = ["word"]
weighted = { word = ["a"] }
per = { who = ["a"] }
sample = ["word"]
distinct_error = "10%"
sample_size = 3
[[streams.rows.rollups]]
distinct = ["a"]
quantiles = ["a"]
turnstile = { who = ["n"] }
sequence = ["n"]
distinct_error = "20%"
quantile_error = "5%"
frequent_error = "5%"
sequence_capacity = 10
[streams.verdicts]
fields = { n = "integer", late = "boolean" }
[models]
cvfdt = { stream = "rows", kind = "cvfdt", features = ["a", "b", "who"], label = "up" }
vfdt = { stream = "rows", kind = "vfdt", features = ["a", "who"], label = "up" }
linear = { stream = "rows", kind = "linear", features = ["a", "b", "who"], label = "up" }
kmeans = { stream = "rows", kind = "kmeans", features = ["a", "b"], k = 3 }
pca = { stream = "rows", kind = "pca", features = ["a", "b"], k = 1 }
ski_rental = { stream = "rows", kind = "ski_rental", features = ["a"], key = "who", price = 50 }
portfolio = { stream = "rows", kind = "portfolio", features = ["a", "b"] }
[models.late]
stream = "rows"
kind = "cvfdt"
features = ["a"]
label = "late"
id = "n"
labels = { stream = "verdicts", wait = "9999w" }
"""
QUERIES = [
    "SELECT up, count(*), count(DISTINCT word), count(DISTINCT n), median(a), sum(a) FROM rows GROUP BY up",
    "SELECT word, count(*), sum(a) FROM rows GROUP BY word ORDER BY 2 DESC, word LIMIT 3",
    "SELECT count(DISTINCT a), missing(n), doubled(n) FROM rows",
    "SELECT sum(n) FROM rows WHERE who = 'k1'",
    "SELECT avg(total) FROM (SELECT who, sum(a) AS total FROM rows GROUP BY who)",
    "SELECT word FROM rows LIMIT 3",
]


def rows_of(turn):
    """Rows, and the late labels of half of the turn before and of half of this one."""
    random = np.random.default_rng(turn)
    a, b = np.exp(random.normal(0, 0.01, (2, ROWS))).tolist()
    numbers = range(turn * ROWS, (turn + 1) * ROWS)
    words = random.zipf(1.5, ROWS).tolist()
    rows = [
        {
            "ts": 1_700_000_000 + 3 * n,
            "a": x,
            "b": y,
            "n": n,
            "word": f"w{w}",
            "who": f"k{n % 5}",
            "up": x > 1,
        }
        for n, x, y, w in zip(numbers, a, b, words, strict=True)
    ]
    judged = range(max(0, numbers.start - ROWS // 2), numbers.stop - ROWS // 2)
    return {"rows": rows, "verdicts": [{"n": n, "late": n % 2 == 0} for n in judged]}


def write_inputs(folder, turn):
    """Returns `run`'s arguments."""
    files = rows_of(turn)
    for stream, records in files.items():
        (folder / f"{stream}-{turn}.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(records))
    return [f"{stream}={stream}-{turn}.jsonl" for stream in files]


def answers(client, more_queries=()):
    figures = {sql: client.query(sql).rows for sql in (*QUERIES, *more_queries)}
    for name in client.pipeline.models:
        described = client.describe(name)
        figures[name] = [described["seen"], described["accuracy"], described.get("late_labels")]
    return json.loads(msgspec.json.encode(figures))


def alike(figures):
    """Equal to figures that differ only by the order of merging, as estimates and a sum's last digits do."""
    near = {name: _near(figure) for name, figure in figures.items()} | {QUERIES[-1]: mock.ANY}  # a sample
    for row, (*_, hll, median, _) in zip(near[QUERIES[0]], figures[QUERIES[0]], strict=True):
        row[3:5] = pytest.approx(hll, rel=0.05), pytest.approx(median, rel=0.002)
    return near


def _near(figure):
    if isinstance(figure, list):
        return list(map(_near, figure))
    return pytest.approx(figure, rel=1e-12) if isinstance(figure, float) else figure

"""Writes fixtures of today's formats: `python -m tests.stored.make VERSION`. Old ones are never remade."""

import contextlib
import json
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import msgspec
import numpy as np

from sketchwood import algorithms
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.agents.local.journal import LocalJournal
from sketchwood.workers.client import Client
from tests.support.commands import invoke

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


def write_inputs(folder, turn):
    """Rows, and the late labels of the turn before and of half of this one. Returns `run`'s arguments."""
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
    files = {"rows": rows, "verdicts": [{"n": n, "late": n % 2 == 0} for n in judged]}
    for stream, records in files.items():
        (folder / f"{stream}-{turn}.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(records))
    return [f"{stream}={stream}-{turn}.jsonl" for stream in files]


def answers(pipeline, state):
    client = Client(pipeline, state=state)
    figures = {sql: client.query(sql).rows for sql in QUERIES}
    for name in client.pipeline.models:
        described = client.describe(name)
        figures[name] = [described["seen"], described["accuracy"], described.get("late_labels")]
    return json.loads(msgspec.json.encode(figures))


def library_objects():
    values = np.arange(1.0, 301.0)
    x, y = np.column_stack([values, values % 7]), values > 100
    made = {
        name: getattr(algorithms, name)()
        for name in ("CVFDT", "VFDT", "WindowedVFDT", "OnlineLinearClassifier")
    }
    for classifier in made.values():
        classifier.learn_many(x, y)
    made["TreeEnsemble"] = algorithms.TreeEnsemble([made["CVFDT"].snapshot()])
    made["ID3"] = algorithms.ID3()
    made["ID3"].fit([{"sky": "sun"}, {"sky": "rain"}], ["out", "in"])
    made["OnlineKMeans"] = algorithms.OnlineKMeans(k=3)
    made["OnlineKMeans"].learn_predict_many(x)
    made["OnlinePCA"] = algorithms.OnlinePCA(delta=100)
    made["OnlinePCA"].learn_transform_many(x)
    made["SkiRental"] = algorithms.SkiRental(price=500)
    made["SkiRental"].learn_many(values)
    for name in ("UniversalPortfolio", "OnlineNewtonStep"):
        made[name] = getattr(algorithms, name)()
        made[name].learn_many([[1, 2], [1, 0.5]] * 5)
    for name in ("Theta", "Hll", "Kll", "FrequentItems", "CountMin", "Tuple", "Sequence"):
        made[f"{name}Sketch"] = getattr(algorithms, f"{name}Sketch")().update_many(values.astype(int))
    made["SampleSketch"] = algorithms.SampleSketch(size=5).update_many([[n] for n in range(50)], 0)
    return made


def make(version):
    with tempfile.TemporaryDirectory() as temporary, contextlib.chdir(temporary):
        work = Path()
        (work / "pipeline.toml").write_text(PIPELINE)
        records = {"merge": [], "join": []}
        with (
            mock.patch.object(
                LocalJournal,
                "send_to_aggregator",
                _keeping(LocalJournal.send_to_aggregator, records["merge"]),
            ),
            mock.patch.object(LocalJournal, "forward", _keeping(LocalJournal.forward, records["join"])),
        ):
            invoke("run", "pipeline.toml", *write_inputs(work, 0), "--state", "state")
        (work / "answers.json").write_text(json.dumps(answers(parse_pipeline(PIPELINE), "state"), indent=1))
        (work / "records.msgpack").write_bytes(msgspec.msgpack.encode(records))
        objects = {name: made.to_bytes() for name, made in library_objects().items()}
        (work / "objects.msgpack").write_bytes(msgspec.msgpack.encode(objects))
        with tarfile.open(FOLDER / f"format-{version}.tar.xz", "w:xz") as archive:
            for path in sorted(work.rglob("*")):
                if path.is_file() and not path.name.startswith(("LOG", "LOCK")) and path.suffix != ".jsonl":
                    archive.add(path)


def _keeping(method, kept):
    def keep(run, *arguments):
        kept.append(arguments[-1])
        method(run, *arguments)

    return keep


if __name__ == "__main__":
    make(int(sys.argv[1]))

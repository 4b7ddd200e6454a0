"""Every online kind in one pipeline on real Kafka."""

import json

import msgspec
import numpy as np

from sketchwood.schemas.pipeline import load_pipeline
from sketchwood.workers.models import kind_of
from tests.support.engine import batch_of
from tests.support.online_kinds import SETTINGS, mixed_rows

STREAM = """
name = "{name}"
[streams.rows]
topic = "{name}.rows"
time = "at"
fields = { a = "number", b = "number", c = "number", who = "text", up = "boolean" }
"""
ROWS, PARTITIONS = 4000, 2


def test_every_kind_goes_on_exactly_after_a_crash_that_loses_the_disk(cluster):
    models = [
        f'[models.{n}]\nstream = "rows"\noutput = "{{name}}.{n}"\n{own}\n' for n, own in SETTINGS.items()
    ]
    cluster.define(STREAM + "".join(models))
    places = np.arange(ROWS)
    columns = mixed_rows(ROWS).drop_columns("who").append_column("who", [f"key {n % 6}" for n in places])
    rows = [row | {"at": 1_700_000_000 + n} for n, row in enumerate(columns.to_pylist())]

    def run_until(start, end):
        cluster.produce(f"{cluster.name}.rows", rows[start:end], PARTITIONS)
        worker = cluster.start()
        cluster.until(
            lambda: all(cluster.client(worker).describe(name)["seen"] == end for name in SETTINGS), 40
        )
        return worker

    run_until(0, ROWS // 2).crash_and_lose_disk()
    client = cluster.client(run_until(ROWS // 2, ROWS))

    for name in SETTINGS:
        kind, snapshots, decisions = kind_of(load_pipeline(cluster.file).model(name)), {}, {}
        for partition in range(PARTITIONS):
            learner, own = kind.start(), places[partition::PARTITIONS]
            batch = batch_of(columns.take(own), (1_700_000_000 + own) * 10**6)
            for offset, decision in enumerate(learner.learn(batch).to_pylist()):
                decisions[partition, offset] = decision
            snapshots[partition] = learner.snapshot()
        expected = json.loads(msgspec.json.encode(kind.describe(kind.combine(snapshots))))
        described = client.describe(name)
        assert {key: described[key] for key in expected} == expected
        sent = [json.loads(record.value()) for record in cluster.consume(f"{cluster.name}.{name}")]
        assert {(each["partition"], each["offset"]) for each in sent} == set(decisions)
        for each in sent:
            assert decisions[each["partition"], each["offset"]].items() <= each.items()

"""Trained on files, a model goes on from Kafka, and is then pinned."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sketchwood.workers.client.models import load_model
from tests.support.commands import invoke
from tests.support.payments import PAYMENT_FIELDS, VERDICT_FIELDS, payments, records_of

PIPELINE = f"""
name = "{{name}}"
[streams.payments]
topic = "{{name}}.payments"
time = "ts"
time_unit = "us"
fields = {PAYMENT_FIELDS}
derive = {{ is_large = "amount > 100" }}
[streams.verdicts]
topic = "{{name}}.verdicts"
time = "ts"
time_unit = "us"
fields = {VERDICT_FIELDS}
[models.fraud]
stream = "payments"
kind = "cvfdt"
features = ["amount", "is_large", "distance", "terminal"]
label = "fraud"
id = "id"
output = "{{name}}.scored"
learners = 1
labels = {{ stream = "verdicts", wait = "1d" }}
"""


def test_a_model_trained_on_files_goes_on_from_kafka_and_can_be_rolled_back(cluster):
    stream, folder = payments(13_000, days=4), cluster.folder
    topics = {
        "payments": records_of(stream.rows()),
        "verdicts": records_of(stream.verdicts(stream.times + 10**8)),
    }
    cluster.define(PIPELINE)
    for name, records in topics.items():
        pq.write_table(pa.Table.from_pylist(records[:12_000]), folder / f"{name}.parquet")
        cluster.produce(f"{cluster.name}.{name}", records[12_000:], partitions=2)
    files = [f"{name}={folder / name}.parquet" for name in topics]
    invoke("run", cluster.file, *files, "--state", folder / "trained")
    invoke("model", cluster.file, "fraud", "--state", folder / "trained", "--save", folder / "first.model")
    rows = topics["payments"][12_000:]
    expected = load_model(folder / "first.model").predict_many(rows)

    cluster.define(f'{PIPELINE}start_from = "first.model"')
    worker = cluster.start()
    cluster.until(lambda: cluster.client(worker).describe("fraud").get("scored") == 1000)
    scored = [json.loads(record.value()) for record in cluster.consume(f"{cluster.name}.scored")]
    first = min(scored, key=lambda each: each["id"])
    assert first["probabilities"] == pytest.approx(expected[0]["probabilities"])
    assert cluster.client(worker).model("fraud").predict_many(rows) != expected
    assert worker.stop() == 0

    cluster.define(f'{PIPELINE}start_from = "first.model"\nserve = "first.model"')
    worker = cluster.start(state=worker.state)
    cluster.until(lambda: cluster.client(worker).describe("fraud")["seen"] == 1000)
    assert cluster.client(worker).model("fraud").predict_many(rows) == expected

import json
from contextlib import closing
from uuid import uuid4

import numpy as np
import pytest

from tests.support.workers import Cluster

PIPELINE = """
name = "{name}"

[streams.trips]
topic = "{name}.trips"
fields = { km = "number", minutes = "number" }

[models.eta]
stream = "trips"
kind = "cvfdt"
features = ["km"]
target = "minutes"
output = "{name}.eta"
"""


def test_a_worker_writes_intervals_that_hold_and_serves_the_global_model(broker, tmp_path):
    random = np.random.default_rng(0)
    km = 10 * random.random(4000)
    minutes = 5 + 3 * np.abs(km - 4) + random.normal(size=4000)
    with closing(Cluster(broker, f"eta{uuid4().hex[:10]}", tmp_path)) as cluster:
        cluster.define(PIPELINE)
        rows = [{"km": a, "minutes": b} for a, b in zip(km, minutes, strict=True)]
        cluster.produce(f"{cluster.name}.trips", rows, partitions=2)
        client = cluster.client(cluster.start())
        cluster.until(lambda: client.describe("eta")["seen"] == len(rows))
        outputs = [json.loads(record.value()) for record in cluster.consume(f"{cluster.name}.eta")]
        held = [
            each["low"] <= minutes[2 * each["offset"] + each["partition"]] <= each["high"]
            for each in outputs
            if each["offset"]
        ]
        assert np.mean(held) == pytest.approx(0.9, abs=0.02)
        assert np.mean(held) == pytest.approx(client.describe("eta")["covered"], abs=0.002)
        assert client.model("eta").predict_one({"km": 9})["prediction"] == pytest.approx(20, abs=1)

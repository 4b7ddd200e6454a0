import json

import numpy as np

from sketchwood.schemas.model_updates import UPDATE_FORMAT

PIPELINE = """
name = "{name}"
[streams.payments]
topic = "{name}.payments"
fields = { id = "text", amount = "number", distance = "number", hour = "number" }
[streams.verdicts]
topic = "{name}.verdicts"
fields = { id = "text", fraud = "boolean" }
[models.fraud]
stream = "payments"
kind = "cvfdt"
features = ["amount", "distance", "hour"]
label = "fraud"
id = "id"
output = "{name}.scores"
labels = { stream = "verdicts" }
"""
ROWS, LATE_BY = 160_000, 5000


def test_recall_recovers_after_a_change_with_late_labels_and_a_kill_leaves_seen_exact(cluster):
    amount, distance, hour = np.random.default_rng(5).random((3, ROWS)).round(4)
    fraud = np.where(np.arange(ROWS) < ROWS // 2, amount > 0.98, distance > 0.98)
    cluster.define(PIPELINE)
    payments, verdicts = f"{cluster.name}.payments", f"{cluster.name}.verdicts"
    cluster.topics.ensure(payments, 2)
    cluster.topics.ensure(verdicts, 1)
    survivor, victim = (cluster.start("--checkpoint-interval", 0.1) for _ in range(2))
    cluster.until(lambda: survivor.is_ready() and victim.is_ready())

    def describe():
        return cluster.client(survivor).describe("fraud")

    for start in range(0, ROWS + LATE_BY, LATE_BY):
        new, judged = range(start, min(start + LATE_BY, ROWS)), range(max(start - LATE_BY, 0), start)
        rows = [{"id": f"p{n}", "amount": amount[n], "distance": distance[n], "hour": hour[n]} for n in new]
        cluster.produce(verdicts, [{"id": f"p{n}", "fraud": bool(fraud[n])} for n in judged])
        cluster.produce(payments, rows)
        if start == ROWS // 2:
            victim.crash_and_lose_disk()
        cluster.until(lambda: describe()["seen"] + describe()["late_labels"]["waiting_rows"] >= new.stop)  # noqa: B023

    model = cluster.until(lambda: (m := describe())["seen"] >= ROWS and m)
    assert model["seen"] == ROWS
    assert set(model["late_labels"].values()) == {0}
    scores = {
        row["id"]: row for row in (json.loads(r.value()) for r in cluster.consume(f"{cluster.name}.scores"))
    }
    assert len({(row["partition"], row["offset"]) for row in scores.values()}) == len(scores) == ROWS
    caught = np.array([scores[f"p{n}"]["prediction"] is True for n in range(ROWS)])

    def recall(start, end):
        return caught[start:end][fraud[start:end]].mean()

    assert recall(60_000, 80_000) > 0.8
    assert recall(80_000, 85_000) < 0.2
    assert recall(140_000, ROWS) > 0.8

    events = [json.loads(record.value()) for record in cluster.consume(f"{cluster.name}.drift")]
    assert {event["model"] for event in events} == {"fraud"}

    def newest_published():
        updates = [
            UPDATE_FORMAT.decode(record.value()) for record in cluster.consume(f"{cluster.name}.models")
        ]
        return max(update.version for update in updates)

    cluster.until(lambda: newest_published() == describe()["version"])

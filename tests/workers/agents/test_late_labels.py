import json
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest

from sketchwood.algorithms import CVFDT
from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.agents.local.run import LocalRun
from sketchwood.workers.client import Client
from tests.support.engine import batch_of

PIPELINE = """
name = "bank"
[streams.payments]
fields = { id = "integer", amount = "number" }
[streams.verdicts]
fields = { payment = "integer", fraud = "boolean" }
[models.fraud]
stream = "payments"
kind = "cvfdt"
features = ["amount"]
label = "fraud"
id = "id"
output = "scores"
labels = { stream = "verdicts", id = "payment", wait = "1m" }
"""


class Bank:
    """Every delivery is a run of its own, so all that waits has been through a restart."""

    def __init__(self, state, text=PIPELINE):
        self.pipeline, self.state, self.now, self.files = parse_pipeline(text), state, 0, 0

    def deliver(self, stream, **columns):
        self.files += 1
        batch = batch_of(pa.record_batch(columns), np.zeros(len(next(iter(columns.values())))))
        file = self.files.to_bytes(4)
        with closing(LocalRun(self.pipeline, self.state, 2, lambda: self.now)) as run:
            run.file_list.begin(stream, file, "")
            run.feed(stream, file, batch, batch.offsets % 2, len(batch))
            run.file_list.finish(stream, file)
            run.save()

    def pay(self, *ids):
        self.deliver("payments", id=pa.array(ids, pa.int64()), amount=np.ones(len(ids)))

    def judge(self, *ids):
        self.deliver("verdicts", payment=pa.array(ids, pa.int64()), fraud=[True] * len(ids))

    def describe(self):
        return Client(self.pipeline, state=self.state).describe("fraud")

    def counts(self):
        described = self.describe()
        return {"seen": described["seen"]} | {name: n for name, n in described["late_labels"].items() if n}


@pytest.mark.parametrize("kind", ["cvfdt", "linear"])
def test_a_label_may_come_after_its_row_or_before_it_or_twice_or_never(tmp_path, kind):
    bank = Bank(tmp_path, PIPELINE.replace("cvfdt", kind).replace('output = "scores"', ""))
    bank.judge(1, 9)
    bank.pay(1, 2, 3, None)
    assert bank.counts() == {"seen": 1, "waiting_rows": 2, "waiting_labels": 1, "rows_without_id": 1}
    bank.judge(2, 2, 9)
    bank.now += 59 * SECOND
    bank.pay(4)
    assert bank.counts()["waiting_rows"] == 2
    bank.now += 2 * SECOND
    bank.judge(3, 4)
    assert bank.counts() == {
        "seen": 3,
        "expired_rows": 1,
        "unmatched_labels": 3,
        "waiting_labels": 1,
        "rows_without_id": 1,
    }
    assert bank.describe()["covers"]["offsets"] == {
        "payments": {"0": 3, "1": 2},
        "verdicts": {"0": 4, "1": 3},
    }


def test_the_oldest_stop_waiting_at_the_limit_and_the_model_says_so(tmp_path):
    bank = Bank(tmp_path, PIPELINE.replace('wait = "1m"', "max_waiting = 600"))
    for start in range(0, 2000, 500):
        bank.pay(*range(start, start + 500))
    bank.judge(*range(1500, 2000))
    assert bank.counts() == {"seen": 500, "waiting_rows": 100, "expired_rows": 1400}
    assert "1,400 rows and labels stopped waiting early" in bank.describe()["warnings"][0]


def test_the_prediction_made_when_the_row_came_is_the_one_scored(tmp_path):
    bank, alone, right = Bank(tmp_path), CVFDT(), []
    amounts = np.random.default_rng(0).random(20_000)
    frauds = (amounts > 0.5) ^ (np.arange(20_000) >= 10_000)
    for start in range(0, 20_000, 5000):
        ids = np.arange(start, start + 5000)
        bank.deliver("payments", id=ids, amount=amounts[ids])
        bank.deliver("verdicts", payment=ids, fraud=frauds[ids])
        right += list(np.array(alone.predict_many(pa.table({"amount": amounts[ids]}))) == frauds[ids])
        by_partition = np.concatenate([ids[::2], ids[1::2]])
        alone.learn_many(pa.table({"amount": amounts[by_partition]}), frauds[by_partition])

    scores = [json.loads(line) for line in (tmp_path / "scores.jsonl").read_text().splitlines()]
    assert sorted(score["id"] for score in scores) == list(range(20_000))
    published = np.mean([score["prediction"] == frauds[score["id"]] for score in scores])
    assert bank.describe()["accuracy"] == pytest.approx(published) == pytest.approx(np.mean(right))
    assert published < 0.55  # the first quarter met no model, and the third an outdated one


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('stream = "verdicts"', 'stream = "verdict"', 'labels.stream: no stream "verdict". Did you mean'),
        ('payment = "integer"', 'payment = "text"', '"payment" is text, and integer is needed'),
        ('id = "id"', "", "`labels` needs `label`, and `id`"),
        ('label = "fraud"', 'label = "frod"', 'label: no field "frod"'),
    ],
)
def test_a_wrong_join_is_refused_with_its_place(old, new, message):
    with pytest.raises(SketchwoodError, match=message):
        parse_pipeline(PIPELINE.replace(old, new))

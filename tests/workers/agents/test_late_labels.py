import json
from collections import defaultdict, deque
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.agents.clock import wall_clock
from sketchwood.workers.agents.join import merge, page_queue, waiting
from sketchwood.workers.agents.local.run import LocalRun
from sketchwood.workers.client import Client
from sketchwood.workers.models.classifier import ClassifierLearner
from sketchwood.workers.models.kind import Predicted
from tests.support.commands import invoke
from tests.support.engine import batch_of, ingest
from tests.support.payments import DAY, START

PIPELINE = """
name = "bank"
[streams.payments]
time = "ts"
fields = { id = "integer", amount = "number" }
[streams.verdicts]
time = "at"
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
WAIT = 60 * SECOND
YEAR_2099 = 4_070_908_800 * SECOND


class Bank:
    """Every delivery is a run of its own, so all that waits has been through a restart."""

    def __init__(self, state, text=PIPELINE):
        self.pipeline, self.state, self.now, self.files = parse_pipeline(text), state, START, 0

    def deliver(self, stream, times=None, **columns):
        self.files += 1
        columns = pa.record_batch(columns)
        batch = batch_of(columns, np.full(len(columns), self.now) if times is None else times)
        file = self.files.to_bytes(4)
        with closing(LocalRun(self.pipeline, self.state, 2, wall_clock)) as run:
            run.file_list.begin(stream, file, "")
            run.feed(stream, file, batch, batch.offsets % 2, len(batch))
            run.file_list.finish(stream, file)
            run.finish()

    def pay(self, *ids, times=None):
        self.deliver("payments", times, id=pa.array(ids, pa.int64()), amount=np.ones(len(ids)))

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
    bank.pay(1, 3, 2, None)
    assert bank.counts() == {"seen": 1, "waiting_rows": 2, "waiting_labels": 1, "rows_without_id": 1}
    bank.judge(2, 2, 9)
    bank.now += 59 * SECOND
    bank.pay(*range(10, 20))
    assert bank.counts()["waiting_rows"] == 11
    bank.now += 2 * SECOND
    bank.pay(20)
    bank.judge(3, 10)
    assert bank.counts() == {
        "seen": 3,
        "waiting_rows": 10,
        "expired_rows": 1,
        "unmatched_labels": 3,
        "waiting_labels": 1,
        "rows_without_id": 1,
    }
    assert bank.describe()["covers"]["offsets"] == {
        "payments": {"0": 8, "1": 7},
        "verdicts": {"0": 4, "1": 3},
    }


def test_a_label_that_is_later_than_the_wait_is_not_learned_even_if_no_row_has_come_since(tmp_path):
    bank = Bank(tmp_path)
    bank.pay(1)
    bank.now += WAIT + 1
    bank.judge(1)
    assert bank.counts() == {"seen": 0, "expired_rows": 1, "waiting_labels": 1}


def test_no_row_leaves_early_whatever_max_waiting_says(tmp_path):
    bank = Bank(tmp_path, PIPELINE.replace('wait = "1m"', "max_waiting = 600"))
    bank.pay(*range(2000))
    bank.judge(*range(1, 2000))
    assert "1,999 rows have their label, and wait for older rows" in bank.describe()["warnings"][-1]
    bank.judge(0)
    assert bank.counts() == {"seen": 2000}


@pytest.mark.parametrize(
    ("wild", "count"),
    [(START + 30 * DAY, 1), (START + 30 * DAY, 7), (YEAR_2099, 1), (YEAR_2099, 100), (0, 1)],
)
def test_wild_times_neither_expire_other_rows_nor_hold_them_up(tmp_path, wild, count):
    bank = Bank(tmp_path)
    bank.pay(*range(100))
    bank.pay(*range(1000, 1000 + count), times=np.full(count, wild))
    bank.judge(*range(100))
    assert bank.counts() == {"seen": 100, "waiting_rows": count}
    bank.pay(*range(100, 200))
    bank.judge(*range(100, 200))
    bank.now += 2 * WAIT
    bank.pay(*range(200, 220))
    assert bank.counts() == {"seen": 200, "waiting_rows": 20, "expired_rows": count}


def payments_and_verdicts(row_times, label_times):
    ids = np.arange(len(row_times))
    return {
        "payments": batch_of(pa.record_batch({"id": ids, "amount": ids * 1.0}), row_times),
        "verdicts": batch_of(pa.record_batch({"payment": ids, "fraud": ids % 3 == 0}), label_times),
    }


def test_a_wild_time_in_a_backlog_does_not_put_its_partition_behind_the_others(tmp_path):
    times = START + np.arange(5000) * SECOND
    wild = np.where(np.arange(5000) % 500 == 100, START + 30 * DAY, times)
    client = ingest(
        parse_pipeline(PIPELINE), tmp_path, payments_and_verdicts(wild, wild + 3 * SECOND), 3, 700
    )
    assert client.describe("fraud")["seen"] == 5000


@pytest.mark.parametrize("untimed", ['time = "ts"', 'time = "at"'])
@pytest.mark.parametrize("order", [1, -1])
def test_history_loses_no_label_if_only_one_stream_has_a_time_field(tmp_path, untimed, order):
    then, now = START + np.arange(5000) * SECOND, np.full(5000, wall_clock())
    batches = payments_and_verdicts(*((now, then) if "ts" in untimed else (then, now)))
    pipeline = parse_pipeline(PIPELINE.replace(untimed, ""))
    client = ingest(pipeline, tmp_path, dict([*batches.items()][::order]), 2, 700)
    assert client.describe("fraud")["seen"] == 5000


def test_labels_that_are_sorted_by_class_meet_their_rows(tmp_path):
    times = START + np.arange(5000) * SECOND
    batches = payments_and_verdicts(times, times + 3 * SECOND)
    verdicts = batches["verdicts"].take(np.argsort(np.arange(5000) % 3 == 0, kind="stable"))
    batches["verdicts"] = batch_of(verdicts.columns, verdicts.times)
    assert ingest(parse_pipeline(PIPELINE), tmp_path, batches).describe("fraud")["seen"] == 5000


@pytest.mark.parametrize("more", ["", "learners = 1", 'labels = { stream = "payments" }'])
def test_the_rows_of_one_record_are_told_apart_in_the_output(tmp_path, monkeypatch, more):
    monkeypatch.chdir(tmp_path)
    text = PIPELINE.partition("labels =")[0].replace(
        '"number" }', '"number", fraud = "boolean" }\nexplode = "all"'
    )
    Path("bank.toml").write_text(text + more)
    rows = [{"ts": "2024-01-01T00:00:00Z", "id": n, "amount": 1, "fraud": True} for n in range(6)]
    Path("rows.jsonl").write_text("".join(json.dumps({"all": rows[n : n + 3]}) + "\n" for n in (0, 3)))
    invoke("run", "bank.toml", "payments=rows.jsonl", "--state", "state")
    scores = map(json.loads, Path("state/scores.jsonl").read_text().splitlines())
    assert [(s["id"], s["element"]) for s in scores] == [(n, n % 3) for n in range(6)]


def test_an_output_names_its_row_and_how_many_rows_had_been_learned(tmp_path):
    times = START + np.arange(300) * SECOND
    batches = payments_and_verdicts(times, times + 10 * SECOND)
    described = ingest(parse_pipeline(PIPELINE), tmp_path, batches, 3).describe("fraud")
    scores = [json.loads(line) for line in (tmp_path / "scores.jsonl").read_text().splitlines()]
    assert [(s["id"], s["partition"], s["offset"], s["model_version"]) for s in scores] == [
        (n, n % 3, n // 3, max(0, n - 9)) for n in range(300)
    ]
    assert (described["version"], described["seen"], described["received"]) == (300, 300, 600)


def steps_by_the_rules(events, default, in_order):
    """Events are (time, id, the row's number or None, label). A step is a row's number, and its label."""
    steps, queue, rows, labels, clock = [], deque(), defaultdict(list), {}, 0

    def give(row, label):
        row.update(is_open=False, label=label if in_order else None)
        steps.extend([] if in_order else [(row["number"], label)])

    for time, key, number, label in events:
        if number is not None:
            clock = time
            steps.append((number, None))
            queue.append(row := {"number": number, "time": time, "is_open": True, "label": default})
            if key in labels:
                give(row, labels.pop(key)[1])
            else:
                rows[key].append(row)
        else:
            found = [row for row in rows.pop(key, []) if row["is_open"]]
            for row in reversed(found):
                row["is_open"] = False
                if time <= row["time"] + WAIT:
                    give(row, label)
            if all(time > row["time"] + WAIT for row in found):
                labels.setdefault(key, (time, label))
        labels = {key: waiter for key, waiter in labels.items() if waiter[0] + WAIT >= clock}
        while queue and (not queue[0]["is_open"] or queue[0]["time"] + WAIT < clock):
            (row := queue.popleft())["is_open"] = False
            steps += [] if row["label"] is None else [(row["number"], row["label"])]
    return steps


@pytest.fixture
def steps(monkeypatch):
    """What the learner is asked to do. Limits are small, so that a few rows take the paths of millions."""
    taken = []

    def run_late(learner, batch, origins, notes):
        numbers = [int(number) for number in batch.columns["amount"].to_pylist()]
        own = pa.array([str(number).encode() for number in numbers])
        known = [*notes.to_pylist(), *own.to_pylist()]
        for number, label, origin in zip(numbers, batch.columns["fraud"].to_pylist(), origins, strict=True):
            assert origin == -1 if label is None else int(known[origin]) == number
            taken.append((number, label))
        return Predicted(pa.record_batch({"prediction": pa.nulls(len(own))}), own)

    monkeypatch.setattr(ClassifierLearner, "run_late", run_late)
    monkeypatch.setattr(page_queue, "_PAGE_SIZE", 3000)
    monkeypatch.setattr(merge, "_WORTH_RELEASING", 1)
    monkeypatch.setattr(merge, "_ROWS_AN_INPUT", 40)
    monkeypatch.setattr(merge, "_ROWS_AT_ONCE", 100)
    monkeypatch.setattr(waiting, "_SPARE_STEPS", 4)
    return taken


@pytest.mark.parametrize(
    ("kind", "values", "default", "learn"),
    [
        ("boolean", [True, False], None, "in_order"),
        ("boolean", [True], False, "in_order"),
        ("text", ["a", "b", "é"], "none", "in_order"),
        ("number", [0.0, -1.5], 2, "on_label"),
        ("integer", [0, -7], None, "on_label"),
    ],
)
def test_the_learner_takes_the_steps_that_the_rules_give_through_restarts(
    tmp_path, steps, kind, values, default, learn
):
    random, count = np.random.default_rng(len(kind)), 3000
    row_times = START + np.cumsum(random.integers(1, 100_000, count)) * 2
    ids = np.arange(count) - random.integers(0, 300, count) * (random.random(count) < 0.1)
    judged = random.integers(0, count, count)
    label_times = row_times[judged] + random.integers(-WAIT // 4, WAIT * 3 // 4, count) * 2 + 1
    judged, label_times = judged[np.argsort(label_times)], np.sort(label_times)
    labels = random.choice(values, count)
    settings = f'wait = "1m", learn = "{learn}"' + f", default = {json.dumps(default)}" * (
        default is not None
    )
    pipeline = parse_pipeline(PIPELINE.replace('wait = "1m"', settings).replace("boolean", kind))
    batches = {
        "payments": batch_of(pa.record_batch({"id": ids, "amount": np.arange(count) * 1.0}), row_times),
        "verdicts": batch_of(pa.record_batch({"payment": ids[judged], "fraud": labels}), label_times),
    }
    for turn in range(6):
        with closing(LocalRun(pipeline, tmp_path, 3, wall_clock)) as run:
            for stream, batch in batches.items():
                end = count if turn == 5 else turn * 500 + int(random.integers(500))
                run.file_list.begin(stream, b"file", "")
                run.feed(stream, b"file", batch.take(np.arange(end)), np.arange(end) % 3, end)
            run.finish() if turn == 5 else run.save()

    events = [(time, ids[n], n, None) for n, time in enumerate(row_times)]
    events += zip(label_times, ids[judged], [None] * count, labels.tolist(), strict=True)
    assert steps == steps_by_the_rules(sorted(events, key=lambda e: e[0]), default, learn == "in_order")
    assert len(steps) > 1.3 * count


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('stream = "verdicts"', 'stream = "verdict"', 'labels.stream: no stream "verdict". Did you mean'),
        ('payment = "integer"', 'payment = "text"', '"payment" is text, and integer is needed'),
        ('id = "id"', "", "`labels` needs `label`, and `id`"),
        ('wait = "1m"', 'default = "no"', 'labels.default: "fraud" is boolean, and cannot be "no"'),
        ('wait = "1m"', "default = 0", 'labels.default: "fraud" is boolean, and cannot be 0'),
        ('label = "fraud"', 'label = "frod"', 'label: no field "frod"'),
    ],
)
def test_a_wrong_join_is_refused_with_its_place(old, new, message):
    with pytest.raises(SketchwoodError, match=message):
        parse_pipeline(PIPELINE.replace(old, new))

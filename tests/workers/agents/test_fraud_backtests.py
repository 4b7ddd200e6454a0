"""A fraud model does as well however its labels come, and however its rows are partitioned."""

import json

import msgspec
import numpy as np
import pyarrow as pa
import pytest

from sketchwood.schemas.model_kinds import KINDS
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.agents.local.journal import LocalJournal
from sketchwood.workers.client import Client
from sketchwood.workers.models import kind_class
from tests.support.bank import backtest, model_table, outcome_of, pipeline_text
from tests.support.commands import invoke
from tests.support.engine import batch_of, ingest
from tests.support.payments import DAY, START, payments, records_of

PAYMENTS = payments(60_000, seed=3)
FRAUDS, MIDNIGHT = PAYMENTS.frauds, PAYMENTS.next_midnight()


@pytest.fixture(scope="module")
def a_day_late(tmp_path_factory):
    verdicts = PAYMENTS.verdicts(PAYMENTS.times + DAY)
    outcome = backtest(tmp_path_factory.mktemp("late"), PAYMENTS, verdicts, 'wait = "2d"')
    assert outcome.pr_auc > 0.5
    return outcome


def test_nightly_chargebacks_among_prompt_good_labels_do_as_well_as_labels_a_day_late(tmp_path, a_day_late):
    verdicts = PAYMENTS.verdicts(np.where(FRAUDS, MIDNIGHT, PAYMENTS.times))
    outcome = backtest(tmp_path, PAYMENTS, verdicts, 'wait = "2d"')
    assert outcome.described["seen"] == len(PAYMENTS)
    assert outcome.pr_auc > a_day_late.pr_auc - 0.02


def test_chargebacks_alone_are_enough_with_a_default(tmp_path, a_day_late):
    outcome = backtest(
        tmp_path, PAYMENTS, PAYMENTS.verdicts(MIDNIGHT, FRAUDS), 'wait = "1d", default = false'
    )
    last_day = np.count_nonzero(PAYMENTS.times + DAY >= PAYMENTS.times[-1])
    assert outcome.described["seen"] == pytest.approx(len(PAYMENTS) - last_day, abs=3)
    assert outcome.pr_auc == pytest.approx(a_day_late.pr_auc, abs=0.02)
    assert not outcome.described["warnings"]


def test_chargebacks_alone_with_no_default_are_named_as_one_class(tmp_path):
    outcome = backtest(tmp_path, PAYMENTS, PAYMENTS.verdicts(MIDNIGHT, FRAUDS), 'wait = "1d"')
    assert any("seen one class" in warning for warning in outcome.described["warnings"])


def test_daily_files_of_verdicts_with_the_frauds_last_do_as_in_time_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels, lines = 'wait = "2d"', msgspec.json.Encoder().encode_lines
    (tmp_path / "bank.toml").write_text(pipeline_text(model_table(labels=labels)).replace("{name}", "bank"))
    (tmp_path / "payments.jsonl").write_bytes(lines(records_of(PAYMENTS.rows())))
    for day in range(1, 31):
        verdicts = PAYMENTS.verdicts(MIDNIGHT + FRAUDS, START + day * DAY == MIDNIGHT)
        (tmp_path / f"verdicts-{day:02}.jsonl").write_bytes(lines(records_of(verdicts)))
    invoke("run", "bank.toml", "payments=payments.jsonl", "verdicts=verdicts-*.jsonl", "--state", "state")
    described = Client("bank.toml", state="state").describe("fraud")
    outcome = outcome_of(described, (tmp_path / "state/bank.fraud.jsonl").read_bytes().splitlines(), PAYMENTS)
    in_order = backtest(tmp_path / "in-order", PAYMENTS, PAYMENTS.verdicts(MIDNIGHT), labels)
    assert described["seen"] == len(PAYMENTS)
    assert outcome.log_loss == pytest.approx(in_order.log_loss, rel=0.02)
    assert np.mean(outcome.chances[~FRAUDS] > 0.5) < 0.01


def test_one_learner_does_as_well_on_many_partitions_as_on_one(tmp_path):
    alone = backtest(tmp_path / "1", PAYMENTS, learners=None)
    for partitions in (8, 64):
        outcome = backtest(tmp_path / str(partitions), PAYMENTS, partitions=partitions)
        assert outcome.pr_auc == pytest.approx(alone.pr_auc, abs=0.005)
        assert outcome.described["version"] == outcome.described["seen"] == len(PAYMENTS)
    assert backtest(tmp_path / "each", PAYMENTS, learners=None, partitions=8).pr_auc < alone.pr_auc - 0.05


def test_any_number_of_learners_share_the_rows_and_each_row_meets_its_label(tmp_path):
    verdicts = PAYMENTS.verdicts(PAYMENTS.times + DAY)
    described = backtest(tmp_path, PAYMENTS, verdicts, 'wait = "2d"', learners=3, partitions=2).described
    shares = [partition["seen"] for partition in described["partitions"]]
    assert (len(shares), sum(shares)) == (3, len(PAYMENTS))
    assert min(shares) > 0.3 * len(PAYMENTS)


STREAM = """
name = "kinds"
[streams.s]
time = "ts"
fields = { a = "number", b = "number", c = "number", who = "text", up = "boolean" }
[models.m]
stream = "s"
output = "out"
"""


def rows_for_any_kind(count, who):
    a, b, c = np.exp(np.random.default_rng(0).normal(0, 0.01, (3, count)))
    columns = pa.record_batch({"a": a, "b": b, "c": c, "who": who, "up": a > 1})
    return {"s": batch_of(columns, START + np.arange(count))}


@pytest.mark.parametrize("kind", KINDS)
def test_with_one_learner_every_kind_decides_as_on_one_partition(tmp_path, kind):
    rows = rows_for_any_kind(600, [f"k{n % 7}" for n in range(600)])

    def decisions(more, partitions):
        pipeline = parse_pipeline(f'{STREAM}kind = "{kind}"\n{kind_class(kind).examples[0]}\n{more}')
        ingest(pipeline, tmp_path / str(partitions), rows, partitions, rows_at_once=250)
        lines = (tmp_path / str(partitions) / "out.jsonl").read_text().splitlines()
        return [json.loads(line) | {"partition": 0, "offset": 0} for line in lines]

    assert decisions("learners = 1", 5) == decisions("", 1)


def test_long_text_travels_in_records_that_any_broker_takes(tmp_path, monkeypatch):
    sizes, forward = [], LocalJournal.forward
    monkeypatch.setattr(LocalJournal, "forward", lambda *a: (sizes.append(len(a[-1])), forward(*a)))
    rows = rows_for_any_kind(2000, ["x" * 50_000 if n < 60 else "y" for n in range(2000)])
    pipeline = parse_pipeline(f'{STREAM}kind = "linear"\nfeatures = ["who"]\nlabel = "up"\nlearners = 1')
    assert ingest(pipeline, tmp_path, rows).describe("m")["seen"] == 2000
    assert 2**18 < max(sizes) < 2**19 + 2000

"""The same records give the same model live, through an outage, in a backfill, and by `run`."""

import numpy as np
import pytest

from sketchwood.schemas.duration import SECOND
from tests.support.bank import backtest, model_table, outcome_of, pipeline_text
from tests.support.payments import DAY, START, Payments, payments, records_of

PAYMENTS = payments(30_000, days=12, seed=1)
LABEL_TIMES = np.where(PAYMENTS.frauds, PAYMENTS.next_midnight(), PAYMENTS.times + 3 * SECOND)
NIGHTLY, BRIEF = 'wait = "1d"', 'wait = "5s", default = true'


def test_a_model_does_not_depend_on_operations(cluster, tmp_path):
    def send(start_day, end_day):
        start, end = START + start_day * DAY, START + end_day * DAY
        verdicts = PAYMENTS.verdicts(LABEL_TIMES, (start <= LABEL_TIMES) & (end > LABEL_TIMES))
        rows = PAYMENTS.rows(labelled=True).take(np.arange(*np.searchsorted(PAYMENTS.times, [start, end])))
        cluster.produce(f"{cluster.name}.verdicts", records_of(verdicts), 3)
        cluster.produce(f"{cluster.name}.payments", records_of(rows), 8)
        return {"payments": len(rows), "verdicts": len(verdicts)}

    def once_covered(name):
        def covered():
            described = cluster.client(worker).describe(name)
            offsets = described["covers"]["offsets"].items()
            return all(sum(each.values()) == sent[stream] for stream, each in offsets) and described

        return cluster.until(covered)

    def assert_is_as_by_run(name, labels, days):
        count = sent["payments"]
        own = Payments(PAYMENTS.columns[:count], PAYMENTS.times[:count])
        verdicts = PAYMENTS.verdicts(LABEL_TIMES, START + days * DAY > LABEL_TIMES)
        by_run = backtest(tmp_path / f"{name}-{days}", own, verdicts, labels)
        described = once_covered(name)
        outputs = [record.value() for record in cluster.consume(f"{cluster.name}.{name}")]
        outcome = outcome_of(described, outputs, own)
        assert described["seen"] == described["version"] == by_run.described["seen"] > 0.8 * count
        assert described.get("late_labels") == by_run.described.get("late_labels")
        assert outcome.log_loss == pytest.approx(by_run.log_loss, rel=0.02)
        assert outcome.pr_auc == pytest.approx(by_run.pr_auc, abs=0.02)
        assert np.isnan(outcome.chances).sum() < 0.02 * count

    first = [model_table("first", NIGHTLY), model_table("prompt")]
    cluster.define(pipeline_text(*first))
    sent = send(0, 1)
    worker = cluster.start()
    for day in range(1, 6):
        once_covered("first")
        sent = {stream: sent[stream] + count for stream, count in send(day, day + 1).items()}
    assert_is_as_by_run("first", NIGHTLY, 6)

    worker.stop()
    sent = {stream: sent[stream] + count for stream, count in send(6, 13).items()}
    cluster.define(pipeline_text(*first, model_table("second", NIGHTLY), model_table("brief", BRIEF)))
    worker = cluster.start(state=worker.state)
    for name, labels in {"first": NIGHTLY, "second": NIGHTLY, "brief": BRIEF, "prompt": None}.items():
        assert_is_as_by_run(name, labels, 13)

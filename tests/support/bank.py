"""A fraud model on generated payments, and how well its output topic did."""

import json
from typing import NamedTuple

import msgspec
import numpy as np

from sketchwood.schemas.pipeline import parse_pipeline
from tests.support.engine import ingest
from tests.support.payments import FEATURES, PAYMENT_FIELDS, VERDICT_FIELDS, log_loss, pr_auc

_STREAMS = f"""
name = "{{name}}"
[streams.payments]
topic = "{{name}}.payments"
time = "ts"
time_unit = "us"
fields = {PAYMENT_FIELDS}
[streams.verdicts]
topic = "{{name}}.verdicts"
time = "ts"
time_unit = "us"
fields = {VERDICT_FIELDS}
"""


class Outcome(NamedTuple):
    described: dict
    chances: np.ndarray  # of fraud, for each payment. NaN where there was no prediction
    frauds: np.ndarray

    @property
    def pr_auc(self):
        return pr_auc(*self._second_half)

    @property
    def log_loss(self):
        return log_loss(*self._second_half)

    @property
    def _second_half(self):
        return self.frauds[len(self.frauds) // 2 :], self.chances[len(self.frauds) // 2 :]


def model_table(name="fraud", labels=None, learners=1):
    """`labels` are the keys of `labels` beside its stream. With none, a payment has its own label."""
    table = f'[models.{name}]\nstream = "payments"\nkind = "cvfdt"\nfeatures = {json.dumps(FEATURES)}\n'
    table += f'label = "fraud"\nid = "id"\noutput = "{{name}}.{name}"\n'
    table += f"learners = {learners}\n" if learners else ""
    return table + (f'labels = {{ stream = "verdicts", {labels} }}\n' if labels else "")


def pipeline_text(*tables):
    has_late_labels = all("labels =" in table for table in tables)
    streams = _STREAMS if has_late_labels else _STREAMS.replace("{ id", '{ fraud = "boolean", id', 1)
    return streams + "".join(tables)


def outcome_of(described, outputs, payments):
    chances = np.full(len(payments), np.nan)
    for output in map(msgspec.json.decode, outputs):
        if output["probabilities"]:
            chances[output["id"]] = output["probabilities"].get("true", 0)
    return Outcome(described, chances, payments.frauds)


def backtest(folder, payments, verdicts=None, labels=None, *, learners=1, partitions=1):
    pipeline = parse_pipeline(pipeline_text(model_table("fraud", labels, learners)).replace("{name}", "bank"))
    batches = {"payments": payments.rows(labelled=not labels)} | ({"verdicts": verdicts} if labels else {})
    described = ingest(pipeline, folder, batches, partitions, rows_at_once=20_000).describe("fraud")
    return outcome_of(described, (folder / "bank.fraud.jsonl").read_bytes().splitlines(), payments)

"""Card payments, of which about 1% are frauds, most of them at terminals that are compromised for a while."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sketchwood.schemas.batch import Batch

HOUR = 3600 * 10**6
DAY = 24 * HOUR
START = 1_700_006_400 * 10**6  # a midnight
FEATURES = ["amount", "distance", "hour", "terminal"]
PAYMENT_FIELDS = (
    '{ id = "integer", amount = "number", distance = "number", hour = "number", terminal = "text" }'
)
VERDICT_FIELDS = '{ id = "integer", fraud = "boolean" }'

_TERMINALS, _COMPROMISED_AT_ONCE, _COMPROMISED_FOR = 100, 2, 20 * DAY


@dataclass(frozen=True)
class Payments:
    columns: pa.RecordBatch  # `id`, which is the row's number, the features, and `fraud`
    times: np.ndarray  # microseconds, in order

    def __len__(self):
        return len(self.times)

    @property
    def frauds(self):
        return self.columns["fraud"].to_numpy(zero_copy_only=False)

    def rows(self, *, labelled=False):
        columns = self.columns if labelled else self.columns.drop_columns(["fraud"])
        return Batch(columns, self.times, np.arange(len(self)))

    def verdicts(self, times, wanted=None):
        """The labels of all rows, or of those that a mask wants, given at these times and in their order."""
        rows = np.arange(len(self)) if wanted is None else np.flatnonzero(wanted)
        rows = rows[np.argsort(times[rows], kind="stable")]
        return Batch(self.columns.select(["id", "fraud"]).take(rows), times[rows], np.arange(len(rows)))

    def next_midnight(self):
        return (self.times // DAY + 1) * DAY


def payments(count, days=30, seed=0):
    random = np.random.default_rng(seed)
    times = START + np.sort(random.integers(0, days * DAY // 1000, count)) * 1000
    terminal = random.integers(0, _TERMINALS, count)
    is_compromised = np.zeros(count, bool)
    for turn in range(_COMPROMISED_AT_ONCE):
        spell = (times - START + turn * _COMPROMISED_FOR // _COMPROMISED_AT_ONCE) // _COMPROMISED_FOR
        is_compromised |= terminal == random.integers(0, _TERMINALS, spell.max() + 1)[spell]
    fraud = random.random(count) < np.where(is_compromised, 0.35, 0.003)
    columns = {
        "id": np.arange(count),
        "amount": random.lognormal(np.where(fraud, 4.8, 3.3), 0.7).round(2),
        "distance": random.lognormal(np.where(fraud, 3, 1.5), 1).round(1),
        "hour": (times % DAY / HOUR).round(2),
        "terminal": pa.array([f"t{n}" for n in range(_TERMINALS)]).take(terminal),
        "fraud": fraud,
    }
    return Payments(pa.record_batch(columns), times)


def records_of(batch):
    """As JSON has them, with the event time as `ts`, in microseconds."""
    return batch.columns.append_column("ts", pa.array(batch.times)).to_pylist()


def pr_auc(actual, scores):
    """Average precision. Rows with one score are taken together."""
    order = np.argsort(-scores, kind="stable")
    ends = np.flatnonzero(np.append(np.diff(scores[order]) != 0, True))
    hits = np.cumsum(actual[order])[ends]
    return float(np.diff(hits, prepend=0) @ (hits / (ends + 1)) / hits[-1])


def log_loss(actual, scores):
    return float(-np.log(np.clip(np.where(actual, scores, 1 - scores), 1e-15, 1)).mean())

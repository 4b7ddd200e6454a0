"""Rows for a rollup with every summary, and what each summary must say of them."""

import math
import statistics
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from sketchwood.algorithms.core.columns import spans_of
from sketchwood.algorithms.sketches.theta import ThetaSketch
from sketchwood.schemas.batch import Batch

HEAD = """
name = "p"
[streams.t]
[streams.t.fields]
group = "text"
key = "text"
x = "number"
n = "integer"
huge = "integer"
flag = "boolean"
[[streams.t.rollups]]
"""
FIRST_SUMMARIES = """
totals = ["huge"]
distinct = ["key"]
hll = ["key", "x"]
quantiles = ["x"]
turnstile = { key = ["n"] }
per = { key = ["x"] }
sample = ["key"]
sequence = ["n"]
"""
EVERYTHING = FIRST_SUMMARIES + 'spread = ["x"]\nfirst_last = ["key"]\n'


def rows(count, groups):
    """Over five seconds around time 0. Groups and keys are skewed, so that small and large cells mix."""
    rng = np.random.default_rng([count, groups])
    columns = {
        "group": [f"g{n}" for n in rng.zipf(1.3, count) % groups],
        "key": [f"é{n}" * (1 + 99 * (n == 3)) for n in rng.zipf(1.2, count) % 500],
        "x": rng.integers(-99, 999, count) / 4,
        "n": rng.integers(-150, 150, count),
        "huge": rng.choice([2**63 - 1, 2**63 - 2, -(2**63), 5], count),
        "flag": rng.random(count) < 0.5,
    }
    holed = {name: pa.array(values, mask=rng.random(count) < 0.2) for name, values in columns.items()}
    return Batch(pa.record_batch(holed), rng.integers(-2 * 10**6, 3 * 10**6, count), np.arange(count))


def check_cell(kind, page, indices, cell, exact=True):
    for position, summary in enumerate(kind.summaries):
        values = [row[summary.fields[-1]] for row in cell] if summary.fields else []
        found = summary.read(page.columns[position], indices)
        CHECKS[type(summary).__name__](found, [v for v in values if v is not None], cell, summary, exact)


def holds(estimate, truth, exact):
    assert estimate.low <= truth <= estimate.high
    assert not exact or estimate.value == truth


def times(found, values, cell, summary, exact):
    seen = [row["time"] for row in cell]
    assert found == (min(seen, default=None), max(seen, default=None))


def present(found, values, *_):
    assert found == len(values)


def totals(found, values, *_):
    assert found == ((sum(values), min(values), max(values)) if values else (None, None, None))


def spread(found, values, cell, summary, exact):
    for function, oracle, fewest in (
        ("var_pop", statistics.pvariance, 1),
        ("stddev_samp", statistics.stdev, 2),
    ):
        right = pytest.approx(oracle(values), rel=1e-12) if len(values) >= fewest else None
        assert summary.answer(function, found, print) == right


def theta(found, values, cell, summary, exact):
    alone = type(found).of([], summary.size).update_many(values)
    assert (found.theta, found.hashes.tolist()) == (alone.theta, alone.hashes.tolist())
    assert not exact or found.estimate().value == len(set(values))


def hll(found, values, cell, summary, exact):
    assert found.estimate().value == pytest.approx(len(set(values)), rel=0.03 if exact else 0.3)


def per_key(found, values, cell, summary, exact):
    keys = {row["key"] for row in cell}
    sample = found.sample(1)
    hash_of = {key: int(type(found)().update_many([key]).sample(0).hashes[0]) for key in list(keys)[:8]}
    for key, hashed in hash_of.items():
        own = [row["x"] for row in cell if row["key"] == key]
        filled = [x for x in own if x is not None]
        sums = [sample.column(at).values[sample.hashes == hashed].tolist() for at in range(3)]
        assert sums == ([[len(own)], [len(filled)], [sum(filled)]] if hashed < sample.theta else [[], [], []])
    assert len(sample.hashes) == min(len(keys), summary.size + (None in keys))


def first_last(found, values, cell, summary, exact):
    alone, seen = ThetaSketch.of([], summary.size).update_many(values), {}
    hashes = spans_of(pa.array([row["key"] for row in cell], pa.string())).hashes().tolist()
    for hashed, row in zip(hashes, cell, strict=True):
        seen.setdefault(hashed, []).append(row["time"])
    theta, *columns = summary.entries(found.serialized)
    assert theta == alone.theta
    assert list(zip(*(column.tolist() for column in columns), strict=True)) == [
        (hashed, len(times), min(times), max(times))
        for hashed, times in sorted(seen.items())
        if hashed < theta
    ]
    assert summary.answer("distinct", found, print) == alone.estimate()


def quantiles(found, values, cell, summary, exact):
    assert found.count == len(values)
    for fraction in (0, 0.5, 1) if values else ():
        value = found.quantile(fraction).value
        slack = 0 if exact and len(values) <= summary.size else 0.1
        ranks = [max(1, math.ceil(min(1, fraction + side * slack) * len(values))) for side in (-1, 1)]
        assert sorted(values)[ranks[0] - 1] <= value <= sorted(values)[ranks[1] - 1]


def weights_by(weigh):
    def check(found, values, cell, summary, exact):
        sums = Counter({"absent": 0})
        for row in cell:
            sums[row["key"]] += weigh(row["n"] or 0)
        for key in list(sums)[:60]:
            holds(found.estimate(key), sums[key], exact)

    return check


def sample(found, values, cell, summary, exact):
    kept = Counter(map(tuple, found.rows()))
    assert kept.total() == min(len(cell), summary.size)
    assert kept <= Counter((row["time"], *(row[field] for field in summary.fields)) for row in cell)


def numbering(found, values, cell, summary, exact):
    faults, seen = found.faults(), Counter(values)
    if exact or faults is not None:
        wrong = {n: seen[n] for n in range(min(seen, default=0), max(seen, default=-1) + 1) if seen[n] != 1}
        assert {n: times for first, last, times in faults for n in range(first, last + 1)} == wrong


CHECKS = {
    "Times": times,
    "Present": present,
    "Totals": totals,
    "Spread": spread,
    "FirstLast": first_last,
    "Theta": theta,
    "Hll": hll,
    "PerKey": per_key,
    "Quantiles": quantiles,
    "Frequent": weights_by(lambda n: 1),
    "Gains": weights_by(lambda n: max(n, 0)),
    "Losses": weights_by(lambda n: max(-n, 0)),
    "Net": weights_by(lambda n: n),
    "RowSample": sample,
    "Numbering": numbering,
}

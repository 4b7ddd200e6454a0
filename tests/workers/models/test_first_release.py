"""Learners, snapshots and global models that the first release stored.

`python -m tests.workers.models.test_first_release`, run with that release, wrote the fixture.
"""

import json
import lzma
from pathlib import Path

import msgpack
import numpy as np
import pyarrow as pa
import pytest

from tests.support.engine import batch_of
from tests.support.online_kinds import kind_for

FIXTURE = Path(__file__).with_name("first_release.msgpack.xz")
CLASSIFIER = 'features = ["a", "b", "time", "who"]\nlabel = "up"\n'
SETTINGS = {
    "cvfdt": f'{CLASSIFIER}kind = "cvfdt"',
    "vfdt": f'{CLASSIFIER}kind = "vfdt"\ntau = 0.3',
    "logistic": f'{CLASSIFIER}kind = "linear"\nbits = 8',
    "perceptron": 'features = ["a", "b"]\nlabel = "up"\nkind = "linear"\nloss = "perceptron"',
    "kmeans": 'features = ["a", "b"]\nkind = "kmeans"',
    "pca": 'features = ["a", "b"]\nkind = "pca"\nk = 1',
}


def columns(size, seed):
    """Tenths and epoch seconds, neither of which 32 bits hold."""
    random = np.random.default_rng(seed)
    (a, b), time = random.integers(0, 63, (2, size)) / 10, 1_700_000_000 + random.integers(0, 2000, size)
    up = (a + b / 2 > 4.5) ^ (time > 1_700_001_800)
    return pa.record_batch({"a": a, "b": b, "time": time, "who": random.choice(["x", "y"], size), "up": up})


def kind_named(name):
    return kind_for(columns(1, 0), f'{SETTINGS[name]}\noutput = "out"')


def learn(learner, rows, start=0):
    return learner.learn(batch_of(rows, start + np.arange(len(rows))))


def numbers(decisions):
    frame = decisions.to_pandas()
    if "probabilities" in frame:
        return [each["true"] for each in frame["probabilities"]]
    return frame["distance" if "distance" in frame else "anomaly"].tolist()


def unlabelled():
    return columns(300, 1).drop_columns("up").append_column("up", pa.nulls(300, pa.bool_()))


@pytest.fixture(params=SETTINGS)
def stored(request):
    return kind_named(request.param), msgpack.unpackb(lzma.decompress(FIXTURE.read_bytes()))[request.param]


def test_a_learner_decides_as_it_did(stored):
    kind, then = stored
    assert numbers(learn(kind.restore(then["learner"]), unlabelled())) == pytest.approx(then["own"], abs=0.01)


def test_a_global_model_and_one_made_from_its_snapshot_predict_as_they_did(stored):
    kind, then = stored
    for model in (then["global"], kind.combine({0: then["snapshot"]})):
        assert numbers(kind.predict(model, unlabelled())) == pytest.approx(then["served"], abs=0.01)
        assert kind.describe(model)["seen"] == 1500


def test_a_learner_goes_on_in_any_batches_beside_an_old_snapshot(stored):
    kind, then = stored
    whole, pieces, rows = kind.restore(then["learner"]), kind.restore(then["learner"]), columns(600, 2)
    learn(whole, rows)
    for start in range(0, 600, 150):
        pieces = kind.restore(pieces.to_bytes())
        learn(pieces, rows[start : start + 150], start)
    assert pieces.to_bytes() == whole.to_bytes()
    described = kind.describe(kind.combine({0: then["snapshot"], 1: whole.snapshot()}))
    assert described["seen"] == 3600
    assert not described.get("warnings")
    json.dumps(described, allow_nan=False)


def make():
    made = {}
    for name in SETTINGS:
        kind = kind_named(name)
        learner = kind.start()
        learn(learner, columns(1500, 0))
        model = kind.combine({0: learner.snapshot()})
        made[name] = {"learner": learner.to_bytes(), "snapshot": learner.snapshot(), "global": model}
        made[name]["served"] = numbers(kind.predict(model, unlabelled()))
        made[name]["own"] = numbers(learn(learner, unlabelled()))
    FIXTURE.write_bytes(lzma.compress(msgpack.packb(made)))


if __name__ == "__main__":
    make()

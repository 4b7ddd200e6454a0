"""Models with a `target`, in a pipeline."""

import json
import struct

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.model_kinds import KINDS, REGRESSORS
from sketchwood.workers.client import Client
from tests.support.commands import invoke
from tests.support.engine import batch_of
from tests.support.late import labels_late, published
from tests.support.online_kinds import kind_for

NAMES = [name for name in REGRESSORS if name in KINDS]
TRIPS = """
name = "trips"

[streams.trips]
time = "ts"
fields = { id = "integer", km = "number", by = "text" }

[streams.arrivals]
time = "ts"
fields = { id = "integer", label = "number" }

[models.eta]
stream = "trips"
kind = "cvfdt"
features = ["km", "by"]
target = "label"
id = "id"
labels = { stream = "arrivals", wait = "1h" }

[models.plain]
stream = "trips"
kind = "linear"
features = ["km", "by"]
target = "label"
id = "id"
labels = { stream = "arrivals", wait = "1h" }
"""


def trips(size, seed=0):
    random = np.random.default_rng(seed)
    km, by = 10 * random.random(size), random.choice(["van", "[red]$bike$"], size)
    minutes = 5 + km * np.where(by == "van", 2, 4) + random.normal(size=size)
    return pa.record_batch({"km": km, "by": by, "w": random.integers(1, 4, size), "label": minutes})


def regressor(name, more=""):
    settings = f'kind = "{name}"\nfeatures = ["km", "by"]\ntarget = "label"\noutput = "out"\n{more}'
    return kind_for(trips(1), settings)


def with_targets(columns, targets):
    return columns.drop_columns("label").append_column("label", pa.array(targets, from_pandas=True))


def learned(kind, columns):
    learner = kind.start()
    return learner, learner.learn(batch_of(columns, np.arange(len(columns))))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("delay", [0, 200])
def test_its_scores_equal_a_recount_of_its_decisions(name, delay):
    kind, columns = regressor(name, 'weight = "w"'), trips(3000)
    learner = kind.start()
    decisions = (
        labels_late(learner, columns, delay) if delay else learner.learn(batch_of(columns, np.arange(3000)))
    )
    described = kind.describe(published(kind, learner))
    rows = np.arange(delay + 1, 3000 - delay)
    y, w = np.array(columns["label"]), np.array(columns["w"])
    said = {key: np.array(decisions[key])[rows] for key in ("prediction", "low", "high")}
    guesses = [said["prediction"], (np.cumsum(y * w) / np.cumsum(w))[rows - delay - 1], y[rows - delay - 1]]
    for scores, guess in zip([described, *described["baselines"].values()], guesses, strict=True):
        assert scores["mae"] == pytest.approx(np.average(np.abs(guess - y[rows]), weights=w[rows]))
        assert scores["rmse"] ** 2 == pytest.approx(np.average((guess - y[rows]) ** 2, weights=w[rows]))
    within = (said["low"] <= y[rows]) & (y[rows] <= said["high"])
    assert described["covered"] == pytest.approx(np.average(within, weights=w[rows]))
    assert described["recent"]["covered"] == pytest.approx(0.9, abs=0.03)
    assert (described["seen"], described["scored"], described["warnings"]) == (3000 - delay, len(rows), [])


@pytest.mark.parametrize("name", ["cvfdt", "linear"])
def test_where_batches_are_cut_changes_nothing_and_wild_targets_leave_the_scores_usable(name):
    kind, columns = regressor(name), trips(2500)
    y = np.array(columns["label"])
    y[[0, 1500, 1600]] = 1e18, -1e300, np.nan
    whole, pieces = kind.start(), kind.start()
    assert labels_late(whole, with_targets(columns, y), 100) == labels_late(
        pieces, with_targets(columns, y), 100, 37
    )
    assert kind.restore(pieces.to_bytes()).to_bytes() == whole.to_bytes()
    described = kind.describe(published(kind, whole))
    json.dumps(described, allow_nan=False)
    assert described["rmse"] < described["baselines"]["mean"]["rmse"] < 12
    assert described["width"] < 20
    assert described["warnings"] == ["1 rows were not learned or scored, because their targets were wild."]


def test_the_history_of_several_learners_shows_when_the_errors_rose():
    kind, columns = regressor("linear"), trips(30_000)
    y = np.array(columns["km"]) + np.random.default_rng(1).normal(size=30_000) * np.repeat([1, 5], 15_000)
    parts = [with_targets(columns, y).filter((np.arange(30_000) % 3 == 0) == own) for own in (True, False)]
    history = kind.describe(published(kind, *(learned(kind, part)[0] for part in parts)))["history"]
    errors, seen = np.array([[point["mae"], point["seen"]] for point in history]).T
    assert [errors[seen < 15_000].mean(), errors[seen > 15_200].mean()] == pytest.approx([0.8, 4], rel=0.05)
    assert seen[-1] == 30_000


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("size", [1, 2, 9, 12, 600])
def test_nothing_that_leaves_a_partition_holds_a_value_of_one_row(name, size):
    kind, columns = regressor(name), trips(size)
    model = published(kind, learned(kind, columns)[0])
    described = kind.describe(model)
    sent = model + json.dumps(described).encode()
    values = [*columns["km"].to_pylist(), *columns["label"].to_pylist()]
    assert [v for v in values if struct.pack("<d", v)[2:] in sent or repr(v)[:11].encode() in sent] == []
    assert described["seen"] == size


def test_it_warns_when_a_baseline_does_as_well():
    kind, columns = regressor("linear"), trips(4000)
    learner, _ = learned(kind, with_targets(columns, np.repeat(np.arange(40) % 7, 100) * 1.0))
    (warning,) = kind.describe(published(kind, learner))["warnings"]
    assert "no better than the last value" in warning


@pytest.mark.parametrize(
    ("name", "more", "cause"),
    [
        ("vfdt", "", "target"),
        ("linear", 'label = "by"', "label"),
        ("linear", "coverage = 90", "coverage must be a number above 0 and below 1"),
        ("cvfdt", "threshold = 0.5", "threshold"),
    ],
)
def test_settings_that_do_not_suit_a_target_are_refused(name, more, cause):
    with pytest.raises(SketchwoodError, match=cause):
        regressor(name, more)


def test_late_targets_from_files_are_learned_shown_saved_and_started_from(tmp_path):
    columns, pipeline, state = trips(4000), tmp_path / "trips.toml", tmp_path / "state"
    ids = np.arange(4000)
    table = pa.table(columns).append_column("id", [ids])
    for name, fields, wait in (("trips", ["id", "km", "by"], 0), ("arrivals", ["id", "label"], 100)):
        rows = table.select(fields).append_column("ts", [1_700_000_000 + ids + wait])
        pyarrow.csv.write_csv(rows, tmp_path / f"{name}.csv")
    pipeline.write_text(TRIPS)
    sources = (f"{name}={tmp_path}/{name}.csv" for name in ("trips", "arrivals"))
    invoke("run", pipeline, *sources, "--state", state, "--partitions", 2)
    for name, shown in (("eta", "[red]$bike$"), ("plain", "weight per standard deviation")):
        output = invoke("model", pipeline, name, "--state", state, "--plot", tmp_path / f"{name}.svg").stdout
        assert all(
            text in output for text in ("4,000 rows", "RMSE", "the last value", "90% intervals", shown)
        )
        assert "MAE on rows" in (tmp_path / f"{name}.svg").read_text()
    assert "MAE" in invoke("model", pipeline, "eta", "--state", state, "--compare", "plain").stdout

    model = Client(pipeline, state=state).model("eta")
    said = model.predict_one({"km": 8, "by": "van"}, reason=True)
    assert said["low"] < 21 < said["high"] < said["low"] + 8
    assert said["reason"]["path"]
    model.save(tmp_path / "eta.model")
    fresh = trips(3000, seed=1)
    kind = regressor("cvfdt", f'start_from = "{tmp_path}/eta.model"')
    errors = np.abs(np.array(learned(kind, fresh)[1]["prediction"]) - fresh["label"])
    assert errors[:50].mean() < 1.3
    outdated, _ = learned(kind, with_targets(fresh, 2 * np.array(fresh["label"])))
    assert kind.describe(published(kind, outdated))["start_from"]["share"] == 0

import io
import json

import numpy as np
import pyarrow as pa
import pytest
from rich.console import Console

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.models import kind_of
from sketchwood.workers.models.views import plot_model, show_model

HOSTILE = "[/red]\x1b[2J$\\no{$"


def make_kind(extra="", label_type="text", kind="cvfdt", features='["x", "site"]'):
    pipeline = f"""
        name = "shop"
        [streams.visits]
        fields = {{ x = "number", site = "text", bought = "{label_type}" }}
        [models.buyer]
        stream = "visits"
        kind = "{kind}"
        features = {features}
        label = "bought"
        output = "scored"
        {extra}
    """
    return kind_of(parse_pipeline(pipeline).model("buyer"))


def batch_of(x, site, bought):
    rows = np.arange(len(x))
    return Batch(pa.record_batch({"x": x, "site": site, "bought": bought}), 1000 * rows, 100 + rows)


def visits(size=8000, seed=0, yes="yes"):
    """The concept flips halfway, and a tenth of the rows have no label."""
    random = np.random.default_rng(seed)
    x, site = random.random(size), random.choice(["Apps", yes], size)
    bought = np.where(((x > 0.6) & (site == "Apps")) ^ (np.arange(size) > size / 2), yes, "no")
    return batch_of(x, site, pa.array(bought, mask=random.random(size) < 0.1))


def pieces(batch, count):
    return [batch.take(rows) for rows in np.array_split(np.arange(len(batch)), count)]


def combined(kind, batches):
    learners = [kind.start() for _ in batches]
    decisions = [learner.learn(batch) for learner, batch in zip(learners, batches, strict=True)]
    return kind.combine({p: learner.snapshot() for p, learner in enumerate(learners)}), decisions


@pytest.mark.parametrize("name", ["cvfdt", "vfdt"])
def test_batching_and_restarts_change_neither_state_nor_snapshot(name):
    kind, batch = make_kind(kind=name), visits()
    whole, learner, events = kind.start(), kind.start(), []
    whole.learn(batch)
    for piece in pieces(batch, 7):
        learner.learn(piece)
        events += learner.drift_events
        learner = kind.restore(learner.to_bytes())
    assert learner.to_bytes() == whole.to_bytes()
    assert learner.snapshot() == whole.snapshot()
    assert events == whole.drift_events


def test_the_scores_equal_a_recount_of_the_decisions():
    kind, batches = make_kind(), [visits(seed=1), visits(40_000, seed=2)]
    model, decisions = combined(kind, batches)
    said, truth, repeats, commonest, recent, labelled = [], [], 0, 0, 0, 0
    for batch, decided in zip(batches, decisions, strict=True):
        pairs = zip(decided["prediction"].to_pylist(), batch.columns["bought"].to_pylist(), strict=True)
        own_said, own_truth = np.array([pair for pair in pairs if pair[1] is not None]).T
        labelled += len(own_truth)
        said, truth = np.append(said, own_said[1:]), np.append(truth, own_truth[1:])  # the first is null
        repeats += np.sum(own_truth[1:] == own_truth[:-1])
        lead = np.cumsum(np.where(own_truth == "yes", 1, -1))[:-1]
        commonest += np.sum(np.where(lead > 0, "yes", "no") == own_truth[1:])
        recent += np.mean((own_said == own_truth)[-1000:]) * (len(own_truth) - 1)
    found, accuracy = kind.describe(model), np.mean(said == truth)
    chance = sum(np.mean(said == label) * np.mean(truth == label) for label in ("yes", "no"))
    assert (found["seen"], found["scored"]) == (labelled, len(truth))
    assert found["accuracy"] == pytest.approx(accuracy)
    assert found["recent_accuracy"] == pytest.approx(recent / len(truth))
    assert found["kappa"] == pytest.approx((accuracy - chance) / (1 - chance))
    assert found["baselines"]["repeat_last_label"] == pytest.approx(repeats / len(truth))
    assert found["baselines"]["majority"] == pytest.approx(commonest / len(truth), abs=0.001)  # ties
    for each in found["classes"]:
        assert each["precision"] == pytest.approx(np.mean(truth[said == each["class"]] == each["class"]))
        assert each["recall"] == pytest.approx(np.mean(said[truth == each["class"]] == each["class"]))
    history = [point["accuracy"] for point in found["history"]]
    assert len(history) <= 256
    assert np.mean(history) == pytest.approx(accuracy, abs=0.001)
    assert np.argmin(history) / len(history) == pytest.approx(0.5, abs=0.03)
    assert found["drift_count"] == len(found["drift_events"]) > 0
    json.dumps(found, allow_nan=False)


def test_a_drift_event_carries_the_offset_and_time_of_its_row():
    learner = make_kind().start()
    learner.learn(visits())
    event = next(event for event in learner.drift_events if event["event"] == "window")
    assert 4100 < event["offset"] < 4600
    assert event["time"] == 1000 * (event["offset"] - 100)


def test_decisions_are_null_until_there_is_a_model():
    kind = make_kind(label_type="boolean")
    learner = kind.start()
    nothing = {"prediction": None, "probabilities": None}
    batch = batch_of([1.0] * 3, ["a"] * 3, [None, True, True])
    empty = kind.combine({0: learner.snapshot()})
    assert kind.predict(empty, batch.columns).to_pylist() == [nothing] * 3
    assert (kind.describe(empty)["seen"], kind.describe(empty)["accuracy"]) == (0, None)
    known = {"prediction": True, "probabilities": {"true": 1.0}}
    assert learner.learn(batch).to_pylist() == [nothing, nothing, known]


def test_the_global_model_predicts_and_gives_its_reason():
    kind = make_kind()
    model, _ = combined(kind, [visits(seed=1), visits(seed=2)])
    rows = pa.record_batch({"site": ["Apps", "Apps"], "x": [0.9, 0.1]})
    assert kind.predict(model, rows)["prediction"].to_pylist() == ["no", "yes"]
    reason = kind.explain(model, rows)[0]
    assert {condition.split()[0] for condition in reason["path"]} == {"x", "site"}
    assert reason["leaf"]["majority"] == "no"


def test_rows_past_a_limit_do_not_stop_a_partition():
    kind = make_kind()
    labels = ["x" * 1000, *map(str, range(299))]
    model, _ = combined(kind, [batch_of([np.inf, 1e300, 0.0] * 100, ["é" * 999] * 300, labels)])
    assert kind.describe(model)["seen"] == 256


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"extra": "windw = 5"}, 'models.buyer: no key "windw". Did you mean "window"?'),
        ({"extra": 'window = "big"'}, "models.buyer.window: Expected `int"),
        ({"extra": "delta = 2"}, "models.buyer: delta must be between 0 and 1"),
        ({"features": "[]"}, "models.buyer.features: list 1 to"),
        ({"features": '["bought"]'}, '"bought" is the label'),
    ],
)
def test_wrong_settings_are_named(settings, message):
    with pytest.raises(SketchwoodError) as error:
        make_kind(**settings)
    assert message in str(error.value)


def test_the_view_shows_the_data_as_text_and_draws_it(tmp_path):
    kind = make_kind()
    description = json.loads(json.dumps(kind.describe(combined(kind, [visits(yes=HOSTILE)])[0])))
    console = Console(file=io.StringIO(), width=200)
    show_model(description, console)
    shown = console.file.getvalue()
    assert "\x1b" not in shown
    for expected in ("[/red]\\x1b[2J", "kappa", "repeat the last label", "x <= 0.", "window shrank"):
        assert expected in shown
    plot_model(description, tmp_path / "model.svg")
    assert "window shrank" in (tmp_path / "model.svg").read_text()
    with pytest.raises(SketchwoodError, match="must end in"):
        plot_model(description, tmp_path / "model.txt")

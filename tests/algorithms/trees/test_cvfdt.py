import numpy as np
import pyarrow as pa
import pytest

from benchmarks import streams
from sketchwood.algorithms import CVFDT, VFDT
from sketchwood.algorithms.core.errors import FormatError
from sketchwood.algorithms.core.storage import pack, unpack
from tests.support.data import LABEL_NOISE, data_file


def uniform(rows, features=3, seed=0):
    return np.random.default_rng(seed).random((rows, features))


def hits(model, X, y):
    return model.test_then_train(X, y) == y


@pytest.mark.parametrize(
    ("name", "accuracy"),
    [
        ("generated_electricity", 1 - LABEL_NOISE - 0.04),
        ("electricity", 0.8335),
        ("covertype", 0.7373),
        ("airlines", 0.6454),
    ],
)
def test_the_defaults_near_the_noise_or_beat_the_best_single_tree_of_moa_and_river(tmp_path, name, accuracy):
    assert hits(CVFDT(), *streams.read_labelled(data_file(name, tmp_path))).mean() >= accuracy


def test_it_nears_the_best_possible_on_stationary_streams():
    assert hits(CVFDT(), *streams.led(20_000, seed=7))[10_000:].mean() > 0.72
    assert (
        hits(CVFDT(), *streams.agrawal(60_000, functions=(2,), perturbation=0, seed=7))[30_000:].mean() > 0.98
    )


@pytest.mark.parametrize(
    "make", [CVFDT, lambda: CVFDT.paper(window=10_000, recheck_every=2000, grow_rows=2000)]
)
def test_an_alternate_replaces_the_root_after_a_drift(make):
    X, model = uniform(60_000), make()
    y = np.where(np.arange(60_000) < 30_000, X[:, 0] > 0.5, X[:, 2] > 0.3)
    assert hits(model, X, y)[-5000:].mean() > 0.96
    event = next(event for event in model.drift_events if event["event"] == "replace" and not event["path"])
    assert 30_000 < event["row"] < 45_000
    assert (event["from"]["test"][:4], event["to"]["test"][:4]) == ("x[0]", "x[2]")
    assert event["to"]["accuracy"] > event["from"]["accuracy"]
    assert model.to_dict()["feature"] == 2


def test_the_window_shrinks_only_when_the_concept_changes_and_only_if_it_may():
    X, y = streams.sea(40_000, concepts=1)
    adaptive, fixed = CVFDT(), CVFDT(window=30_000)
    for model in (adaptive, fixed):
        model.learn_many(X, y)
    assert (adaptive.window_size, fixed.window_size) == (40_000, 30_000)
    for model in (adaptive, fixed):
        model.learn_many(X[:1000], 1 - y[:1000])
    assert adaptive.window_size < 1500
    assert fixed.window_size == 30_000


def test_twenty_addresses_among_very_many_are_found_before_and_after_they_change():
    X, y, guilty = streams.addresses(200_000, share=0.02)
    model = CVFDT()
    for half, twenty in zip((slice(0, 100_000), slice(100_000, None)), guilty, strict=True):
        assert hits(model, X[half], y[half])[-50_000:].mean() > 0.9995
        assert all(repr(address) in model.rules() for address in twenty)
        assert model.nbytes <= 32_000_000


def test_a_rare_class_is_recalled_again_after_a_change():
    X = np.random.default_rng(0).normal(size=(80_000, 6))
    y = np.where(np.arange(80_000) < 40_000, X[:, :2].min(axis=1) > 1.1, X[:, 2:4].max(axis=1) < -1.1)
    right = hits(CVFDT(), X, y)
    for part in (slice(25_000, 40_000), slice(65_000, None)):
        assert right[part][y[part]].mean() > 0.9


def test_probabilities_match_the_frequencies():
    X = uniform(30_000)
    chance = np.where(X[:, 0] > 0.5, 0.8, 0.3)
    model = CVFDT()
    model.learn_many(X, np.random.default_rng(1).random(30_000) < chance)
    assert np.abs(model.predict_proba_many(X)[:, model.classes.index(True)] - chance).mean() < 0.06


@pytest.mark.parametrize("row", [{"colour": "never seen"}, {}])
def test_a_row_that_no_branch_takes_gets_the_parents_distribution(row):
    model = CVFDT(leaves="majority")
    model.learn_many([{"colour": c} for c in ["red", "red", "red", "blue"] * 500], list("aaab") * 500)
    assert model.n_nodes == 3
    assert model.predict_proba_one(row) == pytest.approx({"a": 0.75, "b": 0.25}, abs=0.001)


def test_being_missing_can_decide_the_class():
    X = uniform(3000)
    y = X[:, 0] < 0.3
    X[y, 1] = np.nan
    model = CVFDT(leaves="majority")
    assert hits(model, X[:, 1:], y)[1000:].all()
    assert "if x[0] is missing then True" in model.rules()


@pytest.mark.parametrize("make", [CVFDT, VFDT])
def test_a_class_first_seen_at_row_500_000_is_learned(make):
    X, model = uniform(520_000, 2), make()
    y = np.where((np.arange(520_000) >= 500_000) & (X[:, 1] > 0.7), 2, X[:, 0] > 0.5)
    assert hits(model, X, y)[-5000:][y[-5000:] == 2].mean() > 0.9


@pytest.mark.parametrize("leaves", ["mixed", "majority"])
def test_a_feature_that_grows_for_ever_stays_useful(leaves):
    rows = np.arange(150_000)
    above_trend = uniform(150_000, 1)[:, 0]
    price, y = 100 + rows / 50_000 + above_trend, above_trend > 0.5
    assert hits(CVFDT(leaves=leaves), price[:, None], y)[-40_000:].mean() > 0.93


@pytest.mark.parametrize("make", [CVFDT, VFDT])
def test_data_that_drives_a_tree_deep_stops_at_the_depth_limit(make):
    rows = np.arange(40_000)
    model = make(n_min=20, max_depth=100, split_rule="hoeffding", tau=1, leaves="majority")
    model.learn_many(rows[:, None], rows // 100 % 2)
    assert 10 < model._tree.nodes["depth"].max() <= 100
    assert model.rules()


@pytest.mark.parametrize("make", [CVFDT, VFDT])
@pytest.mark.parametrize("limit", [100_000, 1_000_000])
def test_a_tiny_memory_limit_holds(make, limit):
    X, y = streams.agrawal(60_000, functions=(7,))
    model = make(max_bytes=limit)
    assert hits(model, X, y)[-5000:].mean() > 0.88
    assert model.nbytes <= limit


def test_rules_and_reasons_name_the_true_conditions(tmp_path):
    random = np.random.default_rng(0)
    spent, site = 100 * random.random(8000), random.choice(["Apps", "Books", "Music"], 8000)
    model = CVFDT()
    model.learn_many(
        pa.table({"spent": spent, "site": site}), np.where((spent > 37) & (site == "Apps"), "yes", "no")
    )
    reason = model.explain({"spent": 80, "site": "Apps"})
    conditions = dict(condition.split(" ", 1) for condition in reason["path"])
    assert conditions["site"] == "= 'Apps'"
    assert float(conditions["spent"].removeprefix(">")) == pytest.approx(37, abs=3)
    assert reason["prediction"] == reason["leaf"]["majority"] == "yes"
    assert f"if {' and '.join(reason['path'])} then yes" in model.rules()
    model.plot(tmp_path / "tree.svg")
    assert "spent" in (tmp_path / "tree.svg").read_text()


def test_a_stored_tree_with_a_broken_link_is_refused():
    model = CVFDT()
    model.learn_many(*streams.sea(2000))
    state = unpack("CVFDT", 2, model.to_bytes())
    state["tree"]["branches"][0, 1] = 30_000
    with pytest.raises(FormatError, match="damaged"):
        CVFDT.from_bytes(pack("CVFDT", 2, state))


@pytest.mark.parametrize("wrong", [{"window": 0}, {"delta": 1}, {"n_min": 2.5}, {"leaves": "bayes"}])
def test_a_wrong_parameter_is_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        CVFDT(**wrong)

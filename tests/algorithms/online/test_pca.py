import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketchwood.algorithms import OnlinePCA
from sketchwood.algorithms.online.frequent_directions import merge
from tests.support.online import RowLearnerContract, awkward_rows, filled

ROUNDING = 1e-11


class PcaContract(RowLearnerContract):
    def harm(self, model, clean, rows):
        """Rows must rank as anomalies as they do by the clean components."""
        found, expected = (
            np.linalg.norm(rows - rows @ c.T @ c, axis=1)
            for c in (model.sketch.components(2), clean.sketch.components(2))
        )
        return (1 - np.corrcoef(found.argsort().argsort(), expected.argsort().argsort())[0, 1]) / 0.05


class TestFixedError(PcaContract):
    def make(self):
        return OnlinePCA(delta=20, sketch_size=4)


class TestAdaptive(PcaContract):
    def make(self):
        return OnlinePCA(k=2, epsilon=0.5)


def energies(rows):
    return np.append(np.linalg.svd(rows, compute_uv=False) ** 2, np.zeros(rows.shape[1] + 1))


def error_and_allowance(model, X):
    """‖R‖², and the paper's Δ + ρ + 2√ℓ (ρ + M)."""
    rows = filled(X)
    residuals = rows - model.learn_transform_many(X) @ model.directions
    rho, largest = model.sketch.error, (rows**2).sum(axis=1).max()
    return energies(residuals)[0], model.delta + rho + 2 * math.sqrt(len(model.directions)) * (rho + largest)


@given(awkward_rows(), st.floats(-20, 0.5), st.sampled_from([3, 128]))
def test_a_fixed_error_bounds_the_residuals_and_the_number_of_directions(X, exponent, sketch_size):
    spectrum = energies(filled(X))
    model = OnlinePCA(delta=(spectrum[0] or 1) * 10**exponent, sketch_size=sketch_size)
    error, allowance = error_and_allowance(model, X)
    count = len(model.directions)
    assert error <= allowance
    assert np.allclose(model.directions @ model.directions.T, np.eye(count))
    for k in range(1, count + 1):
        if (room := model.delta - model.sketch.error - spectrum[k]) > ROUNDING * spectrum[0]:
            assert count <= k * (spectrum[0] - spectrum[k]) / room * (1 + 1e-6)


@given(awkward_rows(), st.integers(1, 2), st.sampled_from([0.05, 0.5]), st.sampled_from([3, 128]))
def test_the_adaptive_error_is_bounded_by_the_delta_that_it_found(X, k, epsilon, sketch_size):
    model = OnlinePCA(k=k, epsilon=epsilon, sketch_size=sketch_size)
    error, allowance = error_and_allowance(model, X)
    assert error <= allowance + epsilon * model.sketch.error


@given(awkward_rows(), st.integers(2, 6), st.integers(1, 4))
def test_merged_sketches_keep_the_frequent_directions_bound(X, size, parts):
    rows = filled(X)
    models = [OnlinePCA(k=1, sketch_size=size) for _ in range(min(parts, len(rows)))]
    for index, model in enumerate(models):
        model.learn_many(rows[index :: len(models)])
    sketch, spectrum = merge([model.sketch for model in models], size), energies(rows)
    gaps, slack = np.linalg.eigvalsh(rows.T @ rows - sketch.rows.T @ sketch.rows), ROUNDING * spectrum[0]
    assert len(sketch.rows) < size
    assert -slack <= gaps[0] <= gaps[-1] <= sketch.error + slack
    assert sketch.error <= min(spectrum[k:].sum() / (size - k) for k in range(size)) + slack


@given(awkward_rows(most_rows=80), st.sampled_from([{"k": 1}, {"delta": 4}, {"delta": 1e6}]))
def test_awkward_rows_give_the_same_bytes_one_at_a_time(X, settings):
    whole, single = OnlinePCA(**settings), OnlinePCA(**settings)
    whole.learn_many(X)
    for row in X:
        single.learn_one(row)
    assert single.to_bytes() == whole.to_bytes()


@pytest.mark.parametrize("width", [37, 100, 300])
def test_wide_rows_give_the_same_output_in_any_batches(width):
    random = np.random.default_rng(width)
    rows = random.normal(size=(2500, width)) / np.arange(1, width + 1)
    whole, model = OnlinePCA(k=3), OnlinePCA(k=3)
    expected, found = whole.learn_project_many(rows), []
    for part in np.split(rows, np.sort(random.integers(0, len(rows), 20))):
        found.append(model.learn_project_many(part))
        model = OnlinePCA.from_bytes(model.to_bytes())
    assert model.to_bytes() == whole.to_bytes()
    for name in ("residuals", "anomalies"):
        assert np.array_equal(np.hstack([getattr(part, name) for part in found]), getattr(expected, name))


def by_the_paper(rows, delta=None, k=None, epsilon=0):
    """With a full decomposition at every check. Returns the number of directions after each row."""
    rounds = math.ceil(k / epsilon) if k else 0
    delta = delta or 2 * math.sqrt(rounds) * rows[0] @ rows[0]
    away, omega, counts = np.eye(rows.shape[1]), 0, [0]
    for seen, row in enumerate(rows, 1):
        counts.append(counts[-1])
        omega += np.sum((away @ row) ** 2)
        if omega > epsilon * delta:
            omega = 0
            while (top := np.linalg.svd(rows[:seen] @ away, full_matrices=False)).S[0] ** 2 >= delta * (
                1 - epsilon
            ):
                away -= np.outer(top.Vh[0], top.Vh[0])
                counts[-1] += 1
                delta *= 1 + epsilon * (rounds and counts[-1] % rounds == 0)
    return counts[1:]


@pytest.mark.parametrize("settings", [{"delta": 300}, {"k": 1, "epsilon": 0.4}])
def test_directions_are_added_at_the_very_rows_where_the_paper_adds_them(settings):
    rows = np.random.default_rng(3).normal(size=(600, 10)) * np.linspace(0.3, 3, 10)
    projection = OnlinePCA(**settings).learn_project_many(rows)
    assert projection.lengths.tolist() == by_the_paper(rows, **settings)
    assert projection.lengths[-1] > 5
    assert np.array_equal(np.count_nonzero(projection.coordinates, axis=1), projection.lengths)


def test_outliers_still_stand_out_once_the_directions_span_every_column():
    random = np.random.default_rng(4)
    rows = random.normal(size=(30_000, 2)) @ random.normal(size=(2, 6)) + 0.1 * random.normal(
        size=(30_000, 6)
    )
    rows[[25_000, 28_000]] += 2 * random.normal(size=(2, 6))
    model = OnlinePCA(k=2)
    projection = model.learn_project_many(rows)
    assert len(model.directions) == 6
    assert sorted(100 + np.argsort(projection.anomalies[100:])[-2:]) == [25_000, 28_000]


def test_a_wild_row_is_the_greatest_anomaly_and_hides_no_later_one():
    random = np.random.default_rng(4)
    rows = random.normal(size=(9000, 2)) @ random.normal(size=(2, 6)) + 0.1 * random.normal(size=(9000, 6))
    rows[[0, 3000], 0] = 2**31 - 1
    rows[8000, 0] += 5
    anomalies = OnlinePCA(k=2).learn_project_many(rows).anomalies
    assert (100 + np.argsort(anomalies[100:])[-2:]).tolist() == [8000, 3000]


def test_components_follow_a_lasting_change_of_scale():
    rows, model = np.random.default_rng(0).normal(size=(9000, 3)) * [9, 1, 1], OnlinePCA(k=1)
    rows[5000:, 2] *= 1e9
    model.learn_many(rows)
    assert model.components[0] == pytest.approx([0, 0, 1], abs=1e-3)


def test_a_row_that_brings_its_own_direction_has_a_large_residual():
    projection = OnlinePCA(delta=50).learn_project_many([[8, 0], [3, 0], [0, 100]])
    assert projection.residuals.tolist() == [8, 0, 100]


def test_a_delta_below_rounding_error_ends_with_every_direction_and_no_residual():
    rows = np.random.default_rng(5).normal(size=(500, 6)) * [1e9, 1e9, 1e9, 0, 0, 0]
    model = OnlinePCA(delta=1e-20)
    assert not model.learn_project_many(rows).residuals[10:].any()
    assert np.allclose(model.directions @ model.directions.T, np.eye(6))


def test_transforming_learns_nothing():
    model = OnlinePCA(delta=1)
    model.learn_one({"a": 2, "b": 0})
    before = model.to_bytes()
    assert model.transform_one({"b": 7, "a": 3}).tolist() == [3]
    assert model.to_bytes() == before


@pytest.mark.parametrize(
    "settings", [{}, {"delta": 1, "k": 1}, {"delta": 0}, {"k": 2, "epsilon": 1}, {"k": 5, "sketch_size": 5}]
)
def test_senseless_settings_are_refused(settings):
    with pytest.raises(ValueError, match=r"give either|must be"):
        OnlinePCA(**settings)

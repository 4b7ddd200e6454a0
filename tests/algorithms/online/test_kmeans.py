import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketchwood.algorithms import OnlineKMeans
from sketchwood.algorithms.core.randomness import uniform
from tests.support.online import RowLearnerContract, awkward_rows, blobs, filled, kmeans_cost


class KMeansContract(RowLearnerContract):
    def harm(self, model, clean, rows):
        means = model.means[model.sizes > 0]
        assert means.max() <= rows.max()
        return (kmeans_cost(rows, means) / kmeans_cost(rows, clean.means) - 1) / 0.25


class TestPractical(KMeansContract):
    def make(self):
        return OnlineKMeans(k=30)


class TestPaper(KMeansContract):
    def make(self):
        return OnlineKMeans(k=2, variant="paper")


@given(awkward_rows(), st.integers(1, 30), st.sampled_from(["practical", "paper"]))
def test_each_row_gets_the_nearest_centre_so_far_or_becomes_one(X, k, variant):
    model, rows = OnlineKMeans(k, variant=variant), filled(X)
    ids, distances = model.learn_measure_many(X)
    centers, rounding = model.centers, 1e-9 * np.abs(rows).max()
    for row, own, distance, opened in zip(rows, ids, distances, np.maximum.accumulate(ids) + 1, strict=True):
        to_centers = np.linalg.norm(centers[:opened] - row, axis=1)
        assert to_centers[own] <= to_centers.min() + rounding
        assert distance == pytest.approx(to_centers[own], abs=rounding)
    assert len(np.unique(centers, axis=0)) == len(centers) <= model.max_centers
    assert model.sizes.tolist() == np.bincount(ids).tolist()
    assert model.cost == pytest.approx((distances**2).sum())


def test_the_paper_variant_opens_the_centres_that_the_paper_opens():
    k, rows = 3, blobs(3000)
    centers = list(rows[: k + 1])
    price = min(np.sum((a - b) ** 2) for i, a in enumerate(centers) for b in centers[:i]) / 2 / k
    in_phase = 0
    for seen, row in enumerate(rows[k + 1 :], k + 2):
        if uniform(7, seen) < np.sum((centers - row) ** 2, axis=1).min() / price:
            centers.append(row)
            in_phase += 1
            if in_phase >= 3 * k * (1 + math.log2(seen)):
                price, in_phase = 2 * price, 0
    model = OnlineKMeans(k, variant="paper", max_centers=3000, seed=7)
    model.learn_many(rows)
    assert np.array_equal(model.centers, centers)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e9])
@pytest.mark.parametrize("k", [5, 20, 100])
def test_the_practical_variant_comes_near_its_target_without_the_limit(k, scale):
    model = OnlineKMeans(k, max_centers=1000)
    model.learn_many(blobs(10_000, count=k, seed=k) * scale)
    assert 0.7 * k <= len(model.centers) <= 1.5 * k


def test_separate_groups_are_all_found():
    rows, model = blobs(5000, count=10), OnlineKMeans(20)
    model.learn_many(rows)
    assert kmeans_cost(rows, model.means) < 1.3 * rows.size  # the noise has variance 1


def test_an_id_keeps_its_centre_when_the_data_moves_and_the_limit_holds():
    model = OnlineKMeans(10)
    model.learn_many(blobs(1000))
    before = model.centers
    model.learn_many(blobs(1000) * np.logspace(0, 50, 1000)[:, None])
    assert len(model.centers) == 15
    assert model.predict_many(before).tolist() == list(range(len(before)))
    assert model.predict_one(before[3]) == 3


def test_a_wild_row_gets_its_nearest_centre_and_its_true_distance():
    model = OnlineKMeans(5)
    model.learn_many(blobs(100, width=2))
    centers, cost = model.centers, model.cost
    ids, distances = model.learn_measure_many([[1e9, 0]])
    assert (ids[0], distances[0]) == (centers[:, 0].argmax(), pytest.approx(1e9))
    assert (model.centers.tolist(), model.cost, model.seen) == (centers.tolist(), cost, 101)


def test_ids_keep_their_centres_when_the_first_row_turns_out_to_be_wild():
    rows, model = blobs(500), OnlineKMeans(5)
    rows[0, 0] = 1e18
    ids, distances = model.learn_measure_many(rows)
    assert distances == pytest.approx(np.linalg.norm(rows - model.centers[ids], axis=1))
    assert model.sizes[0] == 0


@pytest.mark.parametrize("every", [1, 50])
def test_far_rows_that_keep_coming_get_a_centre(every):
    rows, model = blobs(9000), OnlineKMeans(20)
    rows[5000::every] += 1e9
    assert model.learn_measure_many(rows)[1][-500:].max() < 100


def test_identical_rows_make_one_cluster():
    assert OnlineKMeans(5).learn_predict_many(np.zeros((100, 3))).tolist() == [0] * 100


@pytest.mark.parametrize("settings", [{"k": 0}, {"k": 2.5}, {"variant": "lloyd"}, {"max_centers": 10**6}])
def test_senseless_settings_are_refused(settings):
    with pytest.raises(ValueError, match=f"{next(iter(settings))} must be"):
        OnlineKMeans(**settings)

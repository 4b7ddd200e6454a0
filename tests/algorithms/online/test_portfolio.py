import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketchwood.algorithms import OnlineNewtonStep, UniversalPortfolio
from tests.support.data import give_up
from tests.support.nyse import HOW_TO_GET_IT, nyse_relatives
from tests.support.online import RowLearnerContract

STRATEGIES = st.sampled_from([UniversalPortfolio, OnlineNewtonStep])


class PortfolioContract(RowLearnerContract):
    takes_negatives = False

    def expected_after(self, given, clean):
        """A bad tick is a missing one."""
        return self.learned(np.where((given > 1e4) | ((given > 0) & (given < 1e-4)), np.nan, given))

    def harm(self, model, clean, rows):
        return model.to_bytes() != clean.to_bytes()


class TestUniversal(PortfolioContract):
    def make(self):
        return UniversalPortfolio(samples=50)


class TestNewton(PortfolioContract):
    def make(self):
        return OnlineNewtonStep()


@st.composite
def markets(draw, most_assets=3):
    """Calm or wild, with repeated days, total losses, cash and missing values."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.integers(1, 60)), draw(st.integers(2, most_assets))
    days = np.exp(random.normal(size=shape) * draw(st.sampled_from([0.01, 0.5, 8]))).clip(1e-6, 1e9)
    if draw(st.booleans()):
        days = days[random.integers(0, min(3, len(days)), len(days))]
    if draw(st.booleans()):
        days[:, 0] = 1
    days[random.random(len(days)) < draw(st.sampled_from([0, 0.1]))] = 0
    for value in (0, np.nan):
        days[random.random(shape) < draw(st.sampled_from([0, 0.1]))] = value
    return days


def as_read(days):
    bad_ticks = (days > 1e4) | ((days > 0) & (days < 1e-4))
    return np.where(bad_ticks | np.isnan(days), 1, days).clip(1e-30)


def best_log_wealth(days):
    """A lower and an upper bound, from Cover's iteration of 1984."""
    weights = np.full(days.shape[1], 1 / days.shape[1])
    for _ in range(300):
        weights *= (days / (days @ weights)[:, None]).mean(axis=0)
    low = np.log(days @ weights).sum()
    return low, low + len(days) * np.log((days / (days @ weights)[:, None]).mean(axis=0).max())


@given(markets())
def test_the_universal_portfolio_keeps_covers_bound(days):
    model = UniversalPortfolio(grid=101)
    model.learn_many(days)
    count, assets = days.shape
    regret = math.log(math.comb(count + assets - 1, assets - 1))
    assert model.log_wealth >= best_log_wealth(as_read(days))[0] - regret - 1e-9


@given(markets(most_assets=8))
def test_universal_wealth_is_the_mean_wealth_of_its_rebalanced_portfolios(days):
    model = UniversalPortfolio()
    model.learn_many(days)
    logs = np.log(as_read(days) @ model.members(days.shape[1])).sum(axis=0)
    assert model.log_wealth == pytest.approx(np.logaddexp.reduce(logs) - math.log(len(logs)), abs=1e-9)


@given(markets(most_assets=8), STRATEGIES)
def test_wealth_follows_from_valid_weights_chosen_the_day_before(days, strategy):
    model = strategy()
    weights = model.learn_trade_many(days).weights
    held = np.vstack([np.full(days.shape[1], 1 / days.shape[1]), weights[:-1]])
    assert weights.min() >= 0
    assert np.allclose(weights.sum(axis=1), 1)
    assert model.log_wealth == pytest.approx(np.log((held * as_read(days)).sum(axis=1)).sum(), abs=1e-9)


@given(markets(most_assets=8), STRATEGIES)
def test_the_bounds_on_the_best_rebalanced_portfolio_hold(days, strategy):
    model = strategy()
    model.learn_many(days)
    low, high = best_log_wealth(as_read(days))
    best = model.best
    assert best.low <= np.log(as_read(days) @ best.weights).sum() + 1e-6 <= high + 2e-6
    assert best.high >= low - 1e-6


@pytest.mark.parametrize("assets", [2, 10])
def test_each_newton_step_is_the_projection_in_the_a_norm(assets):
    days = np.exp(np.random.default_rng(assets).normal(size=(200, assets)) * 0.1)
    A, b, held = np.eye(assets), np.zeros(assets), np.full(assets, 1 / assets)
    for day, chosen in zip(days, OnlineNewtonStep().learn_trade_many(days).weights, strict=True):
        gradient = day / (held @ day)
        A, b, held = A + np.outer(gradient, gradient), b + 2 * gradient, chosen
        away = A @ (np.linalg.solve(A, b) / 8 - chosen)
        assert (np.eye(assets) - chosen) @ away == pytest.approx(
            np.minimum(away - chosen @ away, 0), abs=1e-6
        )


def test_an_asset_that_fell_beyond_the_range_of_floats_can_come_back():
    model = UniversalPortfolio(grid=2)
    model.learn_many([[1, 1e-3]] * 200 + [[1e-3, 1]] * 202)
    assert model.weights == pytest.approx([1e-6, 1], rel=1e-3)


def test_the_published_nyse_figures_are_reproduced():
    if (relatives := nyse_relatives()) is None:
        give_up(HOW_TO_GET_IT)
    model = UniversalPortfolio(grid=21)
    model.learn_many(relatives[["T", "W"]])
    assert (round(model.best_wealth, 3), round(model.wealth, 3)) == (73.619, 38.673)


@pytest.mark.parametrize(
    ("days", "cause"), [([[1, -0.02]], "not -0.02"), ([[1]], "number of assets"), ([[1] * 30], "use samples")]
)
def test_a_refused_first_day_leaves_the_model_new(days, cause):
    model = UniversalPortfolio(grid=21)
    with pytest.raises(ValueError, match=cause):
        model.learn_many(days)
    assert model.to_bytes() == UniversalPortfolio(grid=21).to_bytes()

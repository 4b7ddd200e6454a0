import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketchwood.schemas.buckets import Grid
from sketchwood.schemas.duration import Period
from sketchwood.workers.agents.ingest.horizon import BLOCK, Expiry, advance


@given(st.lists(st.integers(0, 1500), max_size=200), st.lists(st.integers(0, 200), max_size=5))
def test_the_horizon_only_rises_stays_behind_the_clock_and_does_not_depend_on_batches(times, cuts):
    def walk(pieces):
        met, state = [], Expiry()
        for piece in pieces:
            met += advance(state, piece, grid=Grid(Period(10)), keep=Period(100), now=900).tolist()
        return met, state, state.horizon

    times = np.array(times, np.int64)
    met, _, horizon = whole = walk([times])
    assert whole == walk(np.split(times, sorted(cuts)))
    assert met == sorted(met)
    assert horizon is None or horizon <= 800


@pytest.mark.parametrize("order", [np.sort, lambda times: np.sort(times)[::-1], np.asarray])
def test_few_medians_wait_for_the_clock_however_many_are_ahead(order):
    state, times = Expiry(), np.random.default_rng(0).integers(10**6, 10**9, 20_000)
    advance(state, np.repeat(order(times), BLOCK), grid=Grid(Period(1)), keep=Period(1), now=0)
    assert 16 < len(state.medians_ahead) < 300

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketchwood.algorithms import SequenceSketch


def spelled_out(faults):
    return {number: times for first, last, times in faults for number in range(first, last + 1)}


@given(st.lists(st.integers(0, 40)), st.sampled_from([0, -20, -(2**63), 2**63 - 41]))
def test_faults_are_those_of_a_recount(numbers, base):
    seen = Counter(base + number for number in numbers)
    expected = {n: seen[n] for n in range(base + 3, base + 31) if seen[n] != 1}
    assert (
        spelled_out(SequenceSketch().update_many(list(seen.elements())).faults(base + 3, base + 30))
        == expected
    )


@pytest.mark.parametrize("capacity", [1, 10, 1000])
@pytest.mark.parametrize("seed", range(5))
def test_as_many_faults_as_its_capacity_are_named_across_partitions(capacity, seed):
    rng, numbers = np.random.default_rng(seed), np.arange(60_000) + 2**62
    lost, doubled = np.array_split(rng.choice(numbers[1:-1], capacity, replace=False), 2)
    sketch = SequenceSketch(capacity)
    for part in np.array_split(rng.permutation(np.append(np.setdiff1d(numbers, lost), doubled)), 4):
        sketch.merge(SequenceSketch(capacity).update_many(part))
    assert spelled_out(sketch.faults()) == dict.fromkeys(lost.tolist(), 0) | dict.fromkeys(
        doubled.tolist(), 2
    )


def test_too_many_faults_are_reported_as_such_and_a_long_gap_is_one_fault():
    assert SequenceSketch(10).update_many(np.arange(0, 5000, 2)).faults() is None
    assert SequenceSketch(1).update_many([0, 10**15]).faults() == [(1, 10**15 - 1, 0)]

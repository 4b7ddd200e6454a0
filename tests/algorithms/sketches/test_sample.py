import numpy as np

from sketchwood.algorithms import SampleSketch


def test_a_merge_of_unequal_parts_is_uniform():
    rng, seen = np.random.default_rng(0), np.zeros(100)
    for _ in range(1000):
        sketch = (
            SampleSketch(10)
            .update_many(range(12), rng)
            .merge(SampleSketch(10).update_many(range(12, 100), rng))
        )
        seen[sketch.rows()] += 1
    assert seen.sum() == 10_000
    assert ((seen - 100) ** 2 / 100).sum() < 149  # chi-square with 99 degrees of freedom, at 0.1%

import numpy as np

from sketchwood.algorithms.core.columns import Runs
from sketchwood.workers.rollups.summaries.first_last import FirstLast, KeyTimesSketch


def test_many_full_sketches_merge_into_the_sketch_of_all_their_rows():
    random, size = np.random.default_rng(0), 4096
    hashes = random.choice(np.append(random.integers(1, 2**63 - 1, 30_000), 0), 200_000).astype(np.uint64)
    times = random.integers(-(10**15), 10**15, len(hashes))
    edges = np.append(0, np.sort(np.append(random.integers(0, len(hashes), 40), len(hashes))))
    parts = KeyTimesSketch.build(hashes, times, Runs(edges), size)
    merged = KeyTimesSketch.combine_runs(parts, np.arange(len(parts)), Runs.single(len(parts)), size)
    found, keys = FirstLast.entries(merged[0]), np.unique(hashes)
    assert (found.theta, found.hashes.tolist()) == (keys[size + 1], keys[: size + 1].tolist())
    for at in range(0, size, 97):
        own = times[hashes == keys[at]]
        assert (found.rows[at], found.first[at], found.last[at]) == (len(own), own.min(), own.max())

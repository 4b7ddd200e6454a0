import pytest

from benchmarks.writes import LOADS, simulate


@pytest.mark.parametrize(
    ("load", "preload", "seconds"), [("steady", 160_000, 40), ("trickle", 40_000, 100), ("busy", 40_000, 10)]
)
def test_what_a_pipeline_writes_follows_its_input(load, preload, seconds):
    """A short form of `python -m benchmarks.writes --simulated`."""
    job, limit = LOADS[load]
    writes = simulate(job, preload, settle_s=0, seconds=seconds)
    assert 0 < max(writes.ratios) <= limit

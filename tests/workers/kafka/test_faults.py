import pytest

from tests.support.faults import run_faults


@pytest.mark.usefixtures("can_start_brokers")
def test_counts_sums_sketches_and_trees_are_right_through_every_kind_of_fault(tmp_path):
    faults = [
        "kill",
        "freeze",
        "kill_and_lose_disk",
        "restart_broker",
        "stop",
        "grow_during_restore",
        "shrink",
    ]
    assert run_faults(faults, seed=1, folder=tmp_path, pause_s=1.0) > 10_000

import numpy as np
import pyarrow as pa
import pytest

from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.agents.ingest import rollup
from sketchwood.workers.agents.local import journal as local_journal
from sketchwood.workers.agents.local import manifest as local_manifest
from sketchwood.workers.state.disk import RocksDisk
from tests.support.engine import batch_of, ingest

PIPELINE = parse_pipeline("""
name = "shop"
[streams.visits]
fields = { site = "integer" }
[[streams.visits.rollups]]
by = ["site"]
every = "1m"
""")


@pytest.fixture(autouse=True)
def _little_memory(monkeypatch):
    monkeypatch.setattr(rollup, "_OPEN_BYTES", 5000)
    monkeypatch.setattr(local_journal, "UNFLUSHED_LIMIT", 9000)
    monkeypatch.setattr(local_journal, "UNSAVED_LIMIT", 20_000)


def count(state, sites):
    batch = batch_of(pa.record_batch({"site": sites}), np.arange(len(sites)) * 10 * SECOND)
    client = ingest(PIPELINE, state, {"visits": batch}, partitions=2)
    return dict(map(tuple, client.query("SELECT site, count(*) FROM visits GROUP BY site").rows))


def test_cells_of_a_save_that_crashed_never_count_even_when_other_rows_take_their_offsets(
    tmp_path, monkeypatch
):
    assert count(tmp_path, np.arange(300) % 3) == {0: 100, 1: 100, 2: 100}
    apply = RocksDisk.apply

    def crash_at_the_manifests(disk, changes):
        changes = list(changes)
        if any(key == local_manifest.MANIFEST_KEY for key, _ in changes):
            raise KeyboardInterrupt
        apply(disk, changes)

    with monkeypatch.context() as patch:
        patch.setattr(RocksDisk, "apply", crash_at_the_manifests)
        with pytest.raises(KeyboardInterrupt):
            count(tmp_path, np.arange(200) % 2 + 7)
    assert count(tmp_path, np.arange(900) % 3) == {0: 400, 1: 400, 2: 400}

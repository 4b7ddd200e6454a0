import weakref

import pytest

from sketchwood.schemas.pipeline import load_pipeline
from sketchwood.workers.state import keys
from sketchwood.workers.state.manifest import MANIFEST_FORMAT, Manifest, change_of
from sketchwood.workers.state.replica import Replica
from tests.support.memory_disk import MemoryDisk

PIPELINE = """
name = "shop"
[streams.visits]
topic = "visits"
fields = { site = "text" }
[[streams.visits.rollups]]
by = ["site"]
"""


@pytest.fixture
def rollup(tmp_path):
    (tmp_path / "shop.toml").write_text(PIPELINE)
    return load_pipeline(tmp_path / "shop.toml").definitions[0]


def manifest(rollup, sequence):
    key = keys.manifest_key(keys.shard_store(rollup.id, 0), sequence, bytes(8))
    return change_of(key, MANIFEST_FORMAT.encode(Manifest(sequence, 0, None, [], [], b"")), sequence)


def after(replica, *changes):
    replica.apply(changes)
    replica.publish()
    (shards,) = replica.stores.values()
    return shards[0]


def test_a_store_that_does_not_change_keeps_no_old_disk_alive(rollup):
    replica = Replica([rollup], MemoryDisk())
    first_disk = weakref.ref(after(replica, manifest(rollup, 1)).disk)
    after(replica, manifest(rollup, 2))
    assert first_disk() is None


def test_a_store_stays_as_it_was_while_compaction_has_left_it_no_manifest(rollup):
    replica = Replica([rollup], MemoryDisk())
    shown = after(replica, manifest(rollup, 1))
    assert after(replica, (manifest(rollup, 1)[0], None)) is shown
    assert replica.unverified == [rollup]
    assert after(replica, manifest(rollup, 3)).manifest.sequence == 3

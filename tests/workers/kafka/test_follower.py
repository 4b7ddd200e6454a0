"""The query role's replica resumes from its disk, and does not trust it."""

import gc
from contextlib import closing
from secrets import token_hex

import pytest

from sketchwood.schemas.pipeline import load_pipeline
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.follower import Follower
from sketchwood.workers.kafka.layout import shard_stores
from sketchwood.workers.kafka.replica_disk import Bookmarks
from sketchwood.workers.sql import answer
from sketchwood.workers.state import keys
from sketchwood.workers.state.disk import RocksDisk, open_database
from tests.support.workers import Cluster

SPENT = """
name = "{name}"
[streams.visits]
topic = "{name}.visits"
fields = { site = "text", spent = "number", user = "text" }
[[streams.visits.rollups]]
by = ["site"]
totals = ["spent"]
"""
BOTH = SPENT + '[[streams.visits.rollups]]\ndistinct = ["user"]\n'


def count_and_stop(cluster, total):
    cluster.define(BOTH)
    rows = [{"site": f"s{n % 9}", "spent": 2, "user": f"u{n % 7}"} for n in range(100)]
    cluster.produce(f"{cluster.name}.visits", rows, partitions=1)
    worker = cluster.start("--role", "ingest", "--role", "aggregate")
    for sql in ("SELECT sum(spent) FROM visits", "SELECT count(DISTINCT user) FROM visits"):
        cluster.until(lambda: total in cluster.client().query(sql).covers.offsets["visits"].values())  # noqa: B023
    assert worker.stop() == 0


@pytest.fixture(scope="module")
def stopped(broker, tmp_path_factory):
    """A pipeline that has counted 100 rows."""
    with closing(Cluster(broker, f"t{token_hex(5)}", tmp_path_factory.mktemp("follower"))) as cluster:
        count_and_stop(cluster, 100)
        yield cluster


def follow(cluster, folder, text=BOTH, sql="SELECT sum(spent) FROM visits"):
    """The answer, and the changelog records that were read for it."""
    cluster.define(text)
    pipeline = load_pipeline(cluster.file)
    gc.collect()  # the last follower's views hold its database open
    with closing(Follower(pipeline, Connection(cluster.broker), folder)) as follower:
        cluster.until(lambda: follower.poll(0) or follower.ready)
        return answer(pipeline, follower.view(), sql).rows[0][0], follower.records_read


def disk_in(folder):
    gc.collect()
    (database,) = folder.iterdir()
    return closing(RocksDisk(open_database(database)))


def stored_keys(disk):
    return list(disk.keys(keys.FORMAT, keys.FORMAT + keys.PAST_THE_END * 20))


def test_a_restart_reads_only_what_is_new_and_a_recreated_changelog_from_its_start(cluster, tmp_path):
    folder, changelog = tmp_path / "replica", f"{cluster.name}.aggregate-changelog"
    count_and_stop(cluster, 100)
    before = len(cluster.consume(changelog))
    assert [follow(cluster, folder) for _ in range(2)] == [(200, before), (200, 0)]
    count_and_stop(cluster, 200)
    assert follow(cluster, folder) == (400, len(cluster.consume(changelog)) - before)

    cluster.topics.admin.delete_topics([changelog])[changelog].result()
    count_and_stop(cluster, 300)
    assert follow(cluster, folder) == (600, len(cluster.consume(changelog)))
    assert len(list(folder.iterdir())) == 1


def test_a_rollup_that_is_added_to_the_file_is_read_from_the_start_and_a_removed_one_goes(stopped, tmp_path):
    for _ in range(2):
        assert follow(stopped, tmp_path, SPENT)[0] == 200
        with disk_in(tmp_path) as disk:
            assert len({keys.owner_of(key)[0] for key in stored_keys(disk)}) == 1
        assert follow(stopped, tmp_path, BOTH, "SELECT count(DISTINCT user) FROM visits")[0] == 7


def test_keys_whose_tombstones_were_missed_are_cleared(stopped, tmp_path):
    follow(stopped, tmp_path)
    with disk_in(tmp_path) as disk:
        before = stored_keys(disk)
        store = before[0][: keys.STORE_SIZE]
        stale = keys.manifest_key(store, 0, bytes(8)), keys.chunk_key(store, keys.PageId(0, bytes(8), 0), 0)
        disk.apply((key, b"stale") for key in stale)
    assert follow(stopped, tmp_path) == (200, 0)
    with disk_in(tmp_path) as disk:
        assert stored_keys(disk) == before


@pytest.mark.parametrize("damage", ["pages", "ahead", "*.sst", "MANIFEST-*"])
def test_a_broken_disk_is_rebuilt(stopped, tmp_path, damage, caplog):
    follow(stopped, tmp_path)
    with disk_in(tmp_path) as disk:
        if damage == "pages":
            disk.apply((key, None) for key in stored_keys(disk) if not keys.is_manifest(key))
        elif damage == "ahead":
            disk.apply([Bookmarks(shard_stores(load_pipeline(stopped.file).definitions)).at(0, 10**6)])
    for file in tmp_path.glob(f"*/{damage}"):
        with file.open("r+b") as opened:
            opened.write(b"damage" * 10)
    assert follow(stopped, tmp_path)[0] == 200
    assert "Rebuilding the query role's disk" in caplog.text

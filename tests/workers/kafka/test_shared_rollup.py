"""Several aggregators share one rollup."""

import json
from contextlib import closing
from urllib.request import urlopen

import duckdb
import pyarrow as pa

from sketchwood.schemas.pipeline import load_pipeline
from sketchwood.workers.kafka.admin.pipeline_status import pipeline_status
from sketchwood.workers.kafka.connection import Connection
from tests.support.workers import Cluster

PIPELINE = """
name = "{name}"
[streams.visits]
topic = "{name}.visits"
fields = { site = "text", user = "integer", spent = "integer" }
[[streams.visits.rollups]]
by = ["site"]
totals = ["spent"]
distinct = ["user"]
"""
SQL = "SELECT site, count(*), sum(spent), count(DISTINCT user) FROM visits GROUP BY site ORDER BY site"


def visits(count, sites):
    return [{"site": f"s{n % sites}", "user": n % 23, "spent": n % 11} for n in range(count)]


def assert_exact(cluster, rows):
    def covering():
        found = cluster.client().query(SQL)
        is_exact = not any(map(any, found.bounds))
        return sum(found.covers.offsets.get("visits", {}).values()) == len(rows) and is_exact and found

    found = cluster.until(covering)
    oracle = duckdb.connect().register("visits", pa.Table.from_pylist(rows))
    assert [tuple(row) for row in found.rows] == oracle.execute(SQL).fetchall()


def shard_owners(cluster):
    slots = pipeline_status(load_pipeline(cluster.file), Connection(cluster.broker)).slots
    return {slot.owner for slot in slots if slot.role == "aggregate"}


def records_read(worker):
    with urlopen(f"{worker.url}/status") as response:
        return json.load(response)["roles"][0]["records_read"]


def stored_bytes(cluster):
    """What compaction would leave of the aggregator's changelog."""
    latest = {record.key(): len(record) for record in cluster.consume(f"{cluster.name}.aggregate-changelog")}
    return sum(latest.values())


def test_one_two_and_four_aggregators_give_the_same_answer(cluster):
    cluster.define(PIPELINE)
    topic, rows, aggregators = f"{cluster.name}.visits", visits(3000, sites=101), []
    cluster.produce(topic, rows)
    cluster.start("--role", "ingest")
    for rounds, count in enumerate((1, 2, 4), 1):
        aggregators += [cluster.start("--role", "aggregate") for _ in range(count - len(aggregators))]
        cluster.until(lambda: len(shard_owners(cluster) - {None}) == count)  # noqa: B023
        assert_exact(cluster, rows * rounds)
        before = list(map(records_read, aggregators))
        cluster.produce(topic, rows)
        assert_exact(cluster, rows * (rounds + 1))
        assert all(records_read(worker) > read for worker, read in zip(aggregators, before, strict=True))


def test_the_aggregators_state_does_not_grow_with_the_partitions(cluster, tmp_path_factory):
    rows = visits(16 * 4001, sites=4001)  # each of 16 partitions gets every site
    with closing(Cluster(cluster.broker, f"wide-{cluster.name}", tmp_path_factory.mktemp("wide"))) as wide:
        for each, partitions in ((cluster, 1), (wide, 16)):
            each.define(PIPELINE.replace('distinct = ["user"]', ""))
            each.produce(f"{each.name}.visits", rows, partitions)
            each.start("--role", "ingest", "--role", "aggregate")
        for each in (cluster, wide):
            each.until_covered(None, "visits", len(rows))
        one_partition = stored_bytes(cluster)

        def has_folded():
            wide.produce(f"{wide.name}.visits", rows[:16])  # deltas are folded once there are enough
            return stored_bytes(wide) < 2 * one_partition

        wide.until(has_folded)

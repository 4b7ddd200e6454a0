"""A pipeline's own topics are deleted or damaged, and the advice leads back to the right answer."""

from contextlib import closing

import pytest
from confluent_kafka import Producer, TopicPartition

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.state import keys
from tests.support.broker import jar_broker
from tests.support.workers import Cluster, sketchwood

PIPELINE = """
name = "{name}"
[streams.visits]
topic = "{name}.visits"
fields = { site = "text", spent = "number" }
[[streams.visits.rollups]]
by = ["site"]
totals = ["spent"]
"""
SQL = "SELECT site, count(*), sum(spent) FROM visits GROUP BY site ORDER BY site"


def send(cluster, site, count):
    cluster.produce(f"{cluster.name}.visits", [{"site": site, "spent": 2}] * count, partitions=1)


def counted(cluster, *, drop_input):
    """A running worker that has counted 100 rows. Unless the input keeps them, `reset` would lose them."""
    cluster.define(PIPELINE)
    send(cluster, "old", 100)
    worker = cluster.start()
    cluster.until_covered(worker, "visits", 100)
    if drop_input:
        place = TopicPartition(f"{cluster.name}.visits", 0, 100)
        cluster.topics.admin.delete_records([place])[place].result()
    return worker


def delete(cluster, topic):
    cluster.topics.admin.delete_topics([topic])[topic].result()


def damage(cluster, topic):
    producer = Producer({"bootstrap.servers": cluster.broker})
    for record in cluster.consume(topic):
        if not keys.is_manifest(record.key()):
            producer.produce(topic, None, record.key(), record.partition())
    assert producer.flush(60) == 0


def resend(cluster, **options):
    return sketchwood("resend", cluster.file, "--broker", cluster.broker, **options)


def assert_goes_on(cluster, worker):
    send(cluster, "old", 5)
    send(cluster, "new", 10)
    assert cluster.until_covered(worker, "visits", 115) == 115
    assert worker.stop() == 0
    answer = cluster.client().query(SQL)
    assert ([list(row) for row in answer.rows], answer.warnings) == ([["new", 10, 20], ["old", 105, 210]], [])


def restart_and_resend(cluster, worker):
    worker = cluster.start(state=worker.state)
    cluster.until(worker.is_ready)
    resend(cluster)
    return worker


@pytest.mark.parametrize("topic", ["merge", "aggregate-changelog"])
def test_a_restart_and_a_resend_mend_a_deleted_topic(cluster, topic):
    worker = counted(cluster, drop_input=True)
    delete(cluster, f"{cluster.name}.{topic}")
    message = worker.failure()
    assert f'"{cluster.name}.{topic}" was deleted' in message
    assert "sketchwood resend" in message
    assert "reset" not in worker.log
    if topic == "merge":
        assert "Start the workers, which create it" in resend(cluster, check=False).stderr
    worker = restart_and_resend(cluster, worker)
    assert_goes_on(cluster, worker)
    send(cluster, "new", 1)
    assert cluster.until_covered(cluster.start(), "visits", 116) == 116


def test_snapshots_that_went_with_the_merge_topic_fail_queries_until_they_are_sent_again(cluster):
    assert counted(cluster, drop_input=True).stop() == 0
    ingest = cluster.start("--role", "ingest")
    for total in (110, 120):  # a restore sends only the last checkpoint's deltas again
        send(cluster, "old", 10)
        cluster.until(lambda: cluster.offsets_committed("visits") == total)  # noqa: B023
    assert ingest.stop() == 0
    delete(cluster, f"{cluster.name}.merge")
    worker = cluster.start()

    def refusal():
        try:
            cluster.client(worker).query(SQL)
        except SketchwoodError as error:
            return "sketchwood resend" in str(error)

    cluster.until(refusal)
    resend(cluster)
    assert cluster.until_covered(worker, "visits", 120) == 120


def test_a_damaged_aggregate_changelog_is_rebuilt_from_ingest(cluster):
    worker, topic = counted(cluster, drop_input=True), f"{cluster.name}.aggregate-changelog"
    assert worker.stop() == 0
    damage(cluster, topic)
    message = cluster.start().failure()
    assert f'delete topic "{topic}", start them again, and then run `sketchwood resend`' in message
    delete(cluster, topic)
    delete(cluster, f"{cluster.name}.merge")  # as if its retention had passed
    assert_goes_on(cluster, restart_and_resend(cluster, worker))


def test_a_damaged_ingest_changelog_is_counted_again_from_an_input_that_is_whole(cluster):
    worker, topic = counted(cluster, drop_input=False), f"{cluster.name}.ingest-changelog"
    assert worker.stop() == 0
    damage(cluster, topic)
    for message in (cluster.start().failure(), resend(cluster, check=False).stderr):
        assert f'delete topic "{topic}", and start them again' in message
        assert "Once they are running, run `sketchwood resend`." in message
        assert "reset" not in message
    delete(cluster, topic)
    assert_goes_on(cluster, restart_and_resend(cluster, worker))


def test_only_the_loss_of_both_the_ingest_changelog_and_the_input_calls_for_a_reset(cluster):
    worker = counted(cluster, drop_input=True)
    delete(cluster, f"{cluster.name}.ingest-changelog")
    assert "sketchwood reset" in worker.failure()
    assert cluster.client().query("SELECT count(*) FROM visits").rows[0][0] == 100


def test_a_merge_topic_that_another_client_had_the_broker_create_is_refused(cluster):
    cluster.define(PIPELINE)
    send(cluster, "old", 1)
    cluster.topics.ensure(f"{cluster.name}.merge", 1)
    assert "needs 4 partitions, and has 1" in cluster.start().failure()


def test_no_client_makes_a_deleted_topic_again_on_a_broker_that_would(can_start_brokers, name, tmp_path):
    with (
        jar_broker({"auto.create.topics.enable": "true"}) as broker,
        closing(Cluster(broker.address, name, tmp_path)) as cluster,
    ):
        worker = counted(cluster, drop_input=False)
        for topic in ("merge", "aggregate-changelog", "ingest-changelog"):
            delete(cluster, f"{name}.{topic}")
        assert "was deleted" in worker.failure()
        assert resend(cluster, check=False).returncode == 1
        assert {t for t in cluster.topics.names() if name in t} == {f"{name}.visits", f"{name}.dead-letters"}
        assert_goes_on(cluster, cluster.start(state=worker.state))

"""Input topics that Kafka compacts."""

import json
import signal
import time

from confluent_kafka import Producer

PIPELINE = """
name = "{name}"
[streams.visits]
topic = "{name}.visits"
fields = { user = "text" }
[[streams.visits.rollups]]
distinct = ["user"]
"""
EAGER = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0.001"}
COUNT = "SELECT count(*) FROM visits"


class CompactedTopic:
    def __init__(self, cluster, settings=EAGER, **producer):
        cluster.define(PIPELINE)
        self.cluster, self.name = cluster, cluster.topics.ensure(f"{cluster.name}.visits", 1, settings).name
        self.producer = Producer({"bootstrap.servers": cluster.broker, **producer})
        self.sent = 0

    def send(self, keys):
        for key in keys:
            self.producer.produce(self.name, json.dumps({"user": str(key)}), str(key))
            self.sent += 1
        assert self.producer.flush(60) == 0

    def transact(self, keys, commit=True):
        self.producer.begin_transaction()
        self.send(keys)
        self.producer.commit_transaction() if commit else self.producer.abort_transaction()

    def compact(self):
        """The offsets that are left, once each key has one record."""
        time.sleep(0.2)
        self.send([f"closes the segment at {self.sent}"])

        def offsets():
            records = self.cluster.consume(self.name)
            return len(records) == len({r.key() for r in records}) and [r.offset() for r in records]

        return self.cluster.until(offsets)


def test_a_first_start_says_what_was_compacted_and_a_later_compaction_of_unread_records_is_a_loss(cluster):
    topic = CompactedTopic(cluster)
    topic.send(n % 100 for n in range(300))
    assert len(topic.compact()) == 101
    worker = cluster.start()
    assert cluster.until_covered(worker, "visits", 301) == 101
    (warning,) = cluster.client(worker).query(COUNT).warnings
    assert warning.startswith("200 earlier offsets of visits had been compacted")
    assert worker.stop() == 0

    topic.send(n % 50 for n in range(5000))
    topic.compact()
    message = cluster.start(state=worker.state).failure()
    assert "is compacted, and 4950 offsets from 301 to 5250 were deleted" in message
    assert "--accept-lost-input" in message

    worker = cluster.start("--accept-lost-input", state=worker.state)
    assert cluster.until_covered(worker, "visits", topic.sent) == 101 + 51
    assert worker.stop() == 0
    assert any(w.startswith("4,950 offsets of visits left") for w in cluster.client().query(COUNT).warnings)


def test_a_running_worker_that_compaction_overtakes_names_the_loss(cluster):
    topic = CompactedTopic(cluster)
    topic.send(["first"])
    worker = cluster.start("--session-timeout", 60)
    cluster.until_covered(worker, "visits", 1)
    worker.process.send_signal(signal.SIGSTOP)
    time.sleep(1)  # so that the fetch that it had asked for comes back empty
    topic.send(["twice", "twice", "other"])
    assert topic.compact() == [0, 2, 3, 4]
    worker.process.send_signal(signal.SIGCONT)
    assert "offsets from 1 to 1 were deleted" in worker.failure()


def test_transactions_on_a_compacted_topic_are_no_loss_to_a_worker_that_was_down(cluster):
    topic = CompactedTopic(cluster, {"cleanup.policy": "compact"}, **{"transactional.id": cluster.name})
    topic.producer.init_transactions()
    topic.transact(range(10))
    worker = cluster.start()
    cluster.until_covered(worker, "visits", 11)
    assert worker.stop() == 0
    for number in range(6):
        topic.transact(range(10), commit=number % 3 > 0)
    worker = cluster.start(state=worker.state)
    assert cluster.until_covered(worker, "visits", 77) == 50
    assert cluster.client(worker).query(COUNT).warnings == []


def test_transactions_under_eager_compaction_do_not_stop_a_worker_that_keeps_up(cluster):
    topic = CompactedTopic(cluster, **{"transactional.id": cluster.name})
    topic.producer.init_transactions()
    worker = cluster.start()
    cluster.until(lambda: cluster.client(worker).query(COUNT).covers.offsets.get("visits"))
    for number in range(12):
        topic.transact(range(number * 10, number * 10 + 10), commit=number % 3 > 0)
        time.sleep(0.25)
    assert cluster.until_covered(worker, "visits", 12 * 11) == 80
    assert cluster.client(worker).query(COUNT).warnings == []

"""Kafka 3, with replicas."""

import json
import signal
import threading
from contextlib import closing

from confluent_kafka import Producer

from tests.support.broker import three_brokers
from tests.support.workers import Cluster, sketchwood

VERSION = "3.6.2"


def test_counts_stay_exact_through_a_rolling_restart_and_the_loss_of_a_broker(
    can_start_brokers, name, tmp_path
):
    with (
        three_brokers(tmp_path, VERSION) as brokers,
        closing(Cluster(",".join(broker.address for broker in brokers), name, tmp_path)) as cluster,
    ):
        cluster.produce(name, [{"site": "ab"[n % 2], "spent": n / 4} for n in range(100)], partitions=3)
        cluster.file.write_text(sketchwood("init", "--topic", name, "--broker", cluster.broker).stdout)
        sketchwood("check", cluster.file, "--broker", cluster.broker)
        worker = cluster.start()
        producer = Producer({"bootstrap.servers": cluster.broker, "enable.idempotence": True, "log_level": 0})
        stop, sent = threading.Event(), [100]

        def feed():
            while not stop.wait(0.01):
                producer.produce(name, json.dumps({"site": "a", "spent": sent[0] / 4}), partition=sent[0] % 3)
                sent[0] += 1

        def is_in_step():
            topics = cluster.topics.admin.list_topics(timeout=30).topics.values()
            return all(len(each.isrs) == 3 for topic in topics for each in topic.partitions.values())

        (feeder := threading.Thread(target=feed)).start()
        try:
            cluster.until_covered(worker, name, sent[0])
            for broker in brokers:
                broker.stop(signal.SIGTERM)
                broker.start()
                cluster.until(is_in_step)
            brokers[0].stop(signal.SIGKILL)
            cluster.until_covered(worker, name, sent[0] + 100)
        finally:
            stop.set()
            feeder.join()
        assert producer.flush(60) == 0
        cluster.produce(name, [b"not JSON"])
        cluster.until_covered(worker, name, sent[0] + 1)
        answer = sketchwood(
            "query",
            cluster.file,
            f"SELECT count(*), sum(spent) FROM {name}",
            "--json",
            "--broker",
            cluster.broker,
        )
        assert json.loads(answer.stdout)["rows"] == [[sent[0], sum(range(sent[0])) / 4]]
        assert {record.value() for record in cluster.consume(f"{name}.dead-letters")} == {b"not JSON"}

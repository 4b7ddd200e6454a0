"""A real Apache Kafka on loopback. `python -m tests.support.broker` starts one and stays up."""

import base64
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from confluent_kafka import Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from tests.support.maven import NoJavaError, class_path
from tests.support.ports import free_port

KAFKA_VERSION = "4.1.0"
_CLUSTER_ID = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


class NoBrokerError(Exception):
    pass


def kafka_jars(version=KAFKA_VERSION):
    try:
        return class_path(f"org.apache.kafka:kafka_2.13:{version}", "org.slf4j:slf4j-simple:1.7.36")
    except NoJavaError as error:
        raise NoBrokerError(f"a real Kafka is needed, and {error}") from error


class JarBroker:
    """Kafka's own jars in KRaft mode. Keeps its data and ports through `stop` and `start`."""

    def __init__(self, folder, settings=None, *, version=KAFKA_VERSION, plugin=None, is_timed=False):
        """`plugin` is a Java source file, whose classes the settings may name."""
        self.folder = Path(folder)
        self.address = f"127.0.0.1:{free_port()}"
        self.process = None
        jars = kafka_jars(version)
        if plugin:
            subprocess.run(["javac", "-proc:none", "-cp", jars, "-d", self.folder, plugin], check=True)
            jars += os.pathsep + str(self.folder)
        self._java = ["java", "-Xmx1g", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", jars]
        defaults = self._default_settings()
        if not is_timed:  # a test's broker does so little that optimizing it costs more than it saves
            self._java[1:1] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
            defaults["log.cleaner.dedupe.buffer.size"] = 8 * 2**20  # each cleaning wipes it whole
        self._properties = self.folder / "server.properties"
        settings = defaults | (settings(self) if callable(settings) else settings or {})
        self._properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        tool = ["kafka.tools.StorageTool", "format", f"--cluster-id={_CLUSTER_ID}", "-c", self._properties]
        subprocess.run([*self._java, *tool], check=True, capture_output=True)

    def _default_settings(self):
        self.controller = f"127.0.0.1:{free_port()}"
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{self.controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{self.controller}",
            "advertised.listeners": f"PLAINTEXT://{self.address}",
            "log.dirs": self.folder / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 2,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.backoff.ms": 1000,
        }

    def start(self):
        self.launch()
        self.wait_until_up()

    def launch(self):
        with (self.folder / "broker.log").open("ab") as output:
            command = [*self._java, "kafka.Kafka", self._properties]
            self.process = subprocess.Popen(command, stdout=output, stderr=output)

    def wait_until_up(self):
        log = self.folder / "broker.log"
        admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(KafkaException):
                if admin.list_topics(timeout=1).brokers:
                    self._wait_for_coordinators()
                    return
            time.sleep(0.2)
        self.stop()
        raise RuntimeError(f"Kafka did not start:\n{log.read_text()[-3000:]}")

    def _wait_for_coordinators(self):
        """Until they are up, librdkafka's `list_consumer_group_offsets` crashes the process."""
        for group in "ab":  # one for each partition of the offsets topic
            settings = {"bootstrap.servers": self.address, "group.id": group, "log_level": 0}
            with closing(Consumer(settings)) as consumer:
                consumer.committed([TopicPartition("any", 0)], timeout=10)

    def stop(self, how=signal.SIGKILL):
        self.process.send_signal(how)
        self.process.wait()


@contextmanager
def jar_broker(settings=None, **options):
    with tempfile.TemporaryDirectory(prefix="sketchwood-kafka-") as folder:
        broker = JarBroker(folder, settings, **options)
        try:
            broker.start()
            yield broker
        finally:
            broker.stop()


@contextmanager
def three_brokers(folder, version):
    """Each is a controller too, and every topic has three replicas."""
    controllers = [f"127.0.0.1:{free_port()}" for _ in range(3)]

    def settings(node, broker):
        return {
            "node.id": node,
            "controller.quorum.voters": ",".join(f"{n}@{each}" for n, each in enumerate(controllers)),
            "listeners": f"PLAINTEXT://{broker.address},CONTROLLER://{controllers[node]}",
            "default.replication.factor": 3,
            "min.insync.replicas": 2,
            "offsets.topic.replication.factor": 3,
        }

    with ExitStack() as running:
        brokers = []
        for node in range(3):
            (own := folder / f"broker-{node}").mkdir()
            brokers.append(JarBroker(own, partial(settings, node), version=version))
        for broker in brokers:
            broker.launch()
            running.callback(broker.stop)
        for broker in brokers:
            broker.wait_until_up()
        yield brokers


@contextmanager
def real_broker(*, is_timed=True):
    """Yields `host:port`: KAFKA_BOOTSTRAP if set, else a container, else Kafka's jars."""
    if address := os.environ.get("KAFKA_BOOTSTRAP"):
        yield address
    elif _docker_answers():
        from testcontainers.kafka import KafkaContainer

        with KafkaContainer().with_kraft() as container:
            yield container.get_bootstrap_server()
    else:
        with jar_broker(is_timed=is_timed) as broker:
            yield broker.address


def _docker_answers():
    return shutil.which("docker") and subprocess.run(["docker", "info"], capture_output=True).returncode == 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), real_broker() as bootstrap:
            print(f"KAFKA_BOOTSTRAP={bootstrap}", flush=True)
            while True:
                time.sleep(3600)
    except NoBrokerError as error:
        sys.exit(f"error: {error}. Install Docker, or Java 17 and Maven.")

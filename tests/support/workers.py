"""Real worker processes on a real Kafka, driven as a user would."""

import json
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.request import urlopen

from confluent_kafka import Consumer, Producer

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import load_pipeline
from sketchwood.workers.client import Client
from sketchwood.workers.kafka.admin.groups import Groups
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.layout import Layout
from sketchwood.workers.kafka.reader import TopicPartition
from sketchwood.workers.kafka.topics import Topics
from tests.support.ports import free_port

SKETCHWOOD = [sys.executable, "-m", "sketchwood.workers.cli"]


def sketchwood(*arguments, check=True, **options):
    done = subprocess.run([*SKETCHWOOD, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0 or not check, done.stderr
    return done


class WorkerProcess:
    def __init__(self, pipeline_file, broker, state, flags, env=None):
        self.state = state
        self.may_end = False
        self.log_file = state.with_suffix(".log")
        self.url = f"http://127.0.0.1:{free_port()}"
        command = ["worker", pipeline_file, "--broker", broker, "--state", state, "--listen", self.url[7:]]
        with self.log_file.open("wb") as log:
            arguments = [*SKETCHWOOD, *map(str, [*command, *flags])]
            self.process = subprocess.Popen(arguments, stdout=log, stderr=log, env=env)

    @property
    def log(self):
        return self.log_file.read_text()

    def is_ready(self):
        try:
            with urlopen(f"{self.url}/readyz", timeout=5):
                return True
        except OSError:
            return False

    def failure(self):
        """The last thing it says, once it has given up."""
        self.may_end = True
        assert self.process.wait(60) == 1, self.log
        return self.log.splitlines()[-1]

    def stop(self, how=signal.SIGTERM):
        self.may_end = True
        self.process.send_signal(how)
        return self.process.wait(60)

    def crash_and_lose_disk(self):
        self.stop(signal.SIGKILL)
        shutil.rmtree(self.state, ignore_errors=True)  # it may not have got as far as making one


class Cluster:
    """One pipeline's workers. `{name}` in the pipeline's text becomes a name of its own."""

    QUICK = ("--checkpoint-interval", "0.4", "--session-timeout", "6")

    def __init__(self, broker, name, folder, longest_pause_s=0.1):
        self.longest_pause_s = longest_pause_s  # between polls. It blurs what a benchmark times
        self.broker = broker
        self.name = name
        self.folder = folder
        self.file = folder / "pipeline.toml"
        self.topics = Topics(Connection(broker))
        self.workers = []

    def define(self, text):
        self.file.write_text(text.replace("{name}", self.name))

    def start(self, *flags, state=None, quick=True, env=None):
        state = state or self.folder / f"state-{len(self.workers)}"
        flags = [*(self.QUICK if quick else ()), *flags]
        self.workers.append(WorkerProcess(self.file, self.broker, state, flags, env))
        return self.workers[-1]

    def produce(self, topic, rows, partitions=4):
        """Rows are dicts, bytes or None. They go to the partitions in turn."""
        partitions = self.topics.ensure(topic, partitions).partitions
        # With more in flight, a batch that a new topic refuses at first lands behind the next.
        settings = {"queue.buffering.max.messages": 0, "max.in.flight": 1}
        producer = Producer({"bootstrap.servers": self.broker} | settings)
        for number, row in enumerate(rows):
            value = json.dumps(row).encode() if isinstance(row, dict) else row
            producer.produce(topic, value, partition=number % partitions)
        assert producer.flush(60) == 0

    @contextmanager
    def sending(self, *arguments):
        """`sketchwood send` runs beside the block, and has ended well when the block is left."""
        with subprocess.Popen([*SKETCHWOOD, "send", self.file, *arguments, "--broker", self.broker]) as send:
            yield
        assert send.returncode == 0

    def offsets_committed(self, stream):
        """The sum of what lag tools would see."""
        topic = load_pipeline(self.file).stream(stream).topic
        places = [TopicPartition(topic, partition) for partition in range(self.topics.find(topic).partitions)]
        groups = Groups(Connection(self.broker), self.topics)
        return sum(groups.offsets(Layout(self.name).offsets_group("ingest"), places).values())

    def consume(self, topic):
        """Every record that a topic holds now."""
        settings = {"bootstrap.servers": self.broker, "group.id": self.name, "enable.partition.eof": True}
        consumer = Consumer(settings | {"enable.auto.commit": False})
        unread = set(range(self.topics.find(topic).partitions))
        consumer.assign([TopicPartition(topic, partition).at(-2) for partition in unread])
        records = []
        while unread:
            for message in consumer.consume(10_000, 0.1):
                if message.error():
                    unread.discard(message.partition())
                else:
                    records.append(message)
        consumer.close()
        return records

    def client(self, worker=None):
        return Client(self.file, url=worker.url) if worker else Client(self.file, broker=self.broker)

    def until(self, condition, timeout=120):
        """Polls until `condition()` is true, and returns it. A worker that is not up yet is no failure."""
        deadline, last = time.monotonic() + timeout, None
        while time.monotonic() < deadline and not self._has_failed_unexpectedly():
            asked_at = time.monotonic()
            try:
                if last := condition():
                    return last
            except SketchwoodError as error:
                last = error
            # A costly question is asked less often, or it takes the CPU from what it waits for.
            time.sleep(min(max(0.1, 4 * (time.monotonic() - asked_at)), self.longest_pause_s))
        logs = "\n".join(f"--- {worker.log_file.name}\n{worker.log[-3000:]}" for worker in self.workers[-4:])
        raise AssertionError(f"still {last!r} after {timeout} s\n{logs}")

    def _has_failed_unexpectedly(self):
        """A test that expects an exit waits for it with `stop` or `failure`."""
        return any(worker.process.poll() == 1 and not worker.may_end for worker in self.workers)

    def until_covered(self, worker, stream, offsets):
        """The count, once the answers say that they cover this many offsets in all."""

        def covered():
            answer = self.client(worker).query(f"SELECT count(*) FROM {stream}")
            return sum(answer.covers.offsets.get(stream, {}).values()) >= offsets and answer

        return self.until(covered).rows[0][0]

    def close(self):
        for worker in self.workers:
            worker.stop(signal.SIGKILL)
        if own := [topic for topic in self.topics.names() if topic.startswith(self.name)]:
            for deletion in self.topics.admin.delete_topics(own).values():
                deletion.exception()

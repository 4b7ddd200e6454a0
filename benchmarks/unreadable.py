"""The reference job on a real Kafka with 1% unreadable records: python -m benchmarks.unreadable [EVENTS]"""

import random
import re
import signal
import sys
from statistics import median

from confluent_kafka import Producer

from benchmarks.reference.bench import cluster_for, unique_name
from benchmarks.reference.job import Job
from benchmarks.reference.processes import reap
from sketchwood.schemas.dead_letters import dead_letter_topic
from tests.support.broker import real_broker

SHARES = (0, 0.01)
TURNS = 5


def spoiled(value, random):
    """Cut short, or with a word in place of any one of its numbers."""
    if random.random() < 0.5:
        return value[: random.randrange(1, len(value))]
    number = random.choice(list(re.finditer(rb"(?<=:)[\d.e-]+", value)))
    return value[: number.start()] + b'"oops"' + value[number.end() :]


def worker_cpu_s(job, broker, share):
    """Checks that each bad record is a dead letter, whole, and that all the others are counted."""
    chance, bad = random.Random(0), []

    def records():
        for value in job.records():
            if chance.random() < share:
                bad.append(value := spoiled(value, chance))
            yield value

    with unique_name(broker) as topic, cluster_for(job, broker, topic) as cluster:
        cluster.topics.ensure(topic, job.partitions)
        job.send(Producer({"bootstrap.servers": broker, "linger.ms": 50}), topic, records())
        worker = cluster.start(quick=False)
        cluster.until(lambda: cluster.offsets_committed("events") >= job.events, timeout=3600)
        assert cluster.until_covered(worker, "events", job.events) == job.events - len(bad)
        worker.process.send_signal(signal.SIGTERM)
        cpu_s, _ = reap(worker.process)
        letters = cluster.consume(dead_letter_topic(cluster.name))
        assert sorted(letter.value() for letter in letters) == sorted(bad)
    return cpu_s


def main():
    job = Job(int(sys.argv[1]) if sys.argv[1:] else 2_000_000)
    with real_broker() as broker:
        worker_cpu_s(Job(1024), broker, 0)  # it may compile
        start_s = [median(worker_cpu_s(Job(1024), broker, share) for _ in range(3)) for share in SHARES]
        turns = [[worker_cpu_s(job, broker, share) for share in SHARES] for _ in range(TURNS)]
    clean, damaged = (
        job.events / (median(runs) - start) for start, *runs in zip(start_s, *turns, strict=True)
    )
    print("| Records | Events a CPU-second, after start-up | Share |\n|---|--:|--:|")
    print(f"| All good | {clean:,.0f} | 1.00 |\n| 1% unreadable | {damaged:,.0f} | {damaged / clean:.2f} |")


if __name__ == "__main__":
    main()

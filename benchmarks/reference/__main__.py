"""The reference job on a real Kafka, beside its peers: `python -m benchmarks.reference --help`."""

import argparse
import uuid
from contextlib import contextmanager
from dataclasses import replace

from benchmarks.reference.contestants import CONTESTANTS
from benchmarks.reference.job import Job
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.topics import Topics
from tests.support.broker import real_broker

VARIATIONS = {
    "reference": {},
    "sketches-only": {"model": False},
    "model-only": {"sketches": False},
    "2000-groups": {"sites": 2000},
    "50-features": {"numbers": 50},
    "text-features": {"numbers": 5, "texts": 5},
    "msgpack": {"format": "msgpack"},
    "64-partitions": {"partitions": 64},
}


@contextmanager
def topic_with(job, broker):
    topic, topics = f"events{uuid.uuid4().hex[:8]}", Topics(Connection(broker))
    try:
        job.produce(broker, topic)
        yield topic
    finally:
        topics.admin.delete_topics([topic])[topic].result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=Job.events)
    parser.add_argument("--variations", nargs="+", choices=VARIATIONS, default=["reference"])
    parser.add_argument("--contestants", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    options = parser.parse_args()
    print("| Job | Contestant | Events a CPU-second | Ours ÷ theirs | CPU s | Wall s | Peak MB | Accuracy |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    with real_broker() as broker:
        for variation in options.variations:
            job = Job(options.events, **VARIATIONS[variation])
            with topic_with(warm_up := replace(job, events=2000), broker) as topic:
                CONTESTANTS["sketchwood"](warm_up, broker, topic)  # fills Numba's cache
            with topic_with(job, broker) as topic:
                rates = {}
                for name in options.contestants:
                    result = CONTESTANTS[name](job, broker, topic)
                    rates[name] = job.events / result.cpu_s
                    ratio = f"{rates['sketchwood'] / rates[name]:.2f}" if "sketchwood" in rates else ""
                    accuracy = "" if result.accuracy is None else f"{result.accuracy:.1%}"
                    print(
                        f"| {variation} | {name} | {rates[name]:,.0f} | {ratio} | {result.cpu_s:.1f} "
                        f"| {result.wall_s:.1f} | {result.peak_mb:.0f} | {accuracy} |",
                        flush=True,
                    )


if __name__ == "__main__":
    main()

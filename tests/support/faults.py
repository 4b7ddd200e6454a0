"""Random faults on a real Kafka of its own: `python -m tests.support.faults --faults 100`.

A stream runs throughout. At the end, every sketch must hold what a recount of the topic gives, at every time
level, and each partition's tree must be byte for byte that of a learner that read the partition once.
"""

import argparse
import json
import random
import signal
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
from confluent_kafka import Producer
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.pipeline import load_pipeline
from sketchwood.workers.agents.clock import wall_clock
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.agents.ingest.model import LEARNER
from sketchwood.workers.input.records import Decoder
from sketchwood.workers.kafka.layout import Layout
from sketchwood.workers.models import kind_of
from sketchwood.workers.rollups import PageType
from sketchwood.workers.state import keys
from sketchwood.workers.state.manifest import change_of
from sketchwood.workers.state.store import StateStore
from tests.support.broker import jar_broker
from tests.support.memory_disk import MemoryDisk
from tests.support.recount import check_cell, keys_in
from tests.support.workers import Cluster

PIPELINE = """
name = "{name}"
[streams.events]
topic = "{name}.events"
time = "ts"
[streams.events.fields]
n = "integer"
user = "integer"
site = "text"
page = "text"
cents = "integer"
x = "number"
y = "number"
label = "text"
[[streams.events.rollups]]
by = ["site"]
every = "1s"
distinct = ["user"]
hll = ["user"]
quantiles = ["cents"]
frequent = ["page"]
weighted = { page = ["cents"] }
per = { user = ["cents"] }
sample = ["n"]
sample_size = 10
sequence = ["n"]
sequence_capacity = 100
[models.tree]
stream = "events"
kind = "cvfdt"
features = ["x", "y", "site"]
label = "label"
"""
PARTITIONS, MOST_WORKERS = 4, 4
SITES = "abcdefghijkl"  # enough for every shard to have some
FROZEN_S = 9  # past the session timeout of 6
EAGER_COMPACTION = {"segment.ms": "2000", "min.cleanable.dirty.ratio": "0.01", "delete.retention.ms": "2000"}
FAULTS = {  # with how often each comes
    "kill": 4,
    "kill_and_lose_disk": 4,
    "freeze": 4,
    "stop": 3,
    "grow": 1,
    "shrink": 2,
    "lose_all": 1,
    "grow_during_restore": 1,
    "restart_broker": 1,
}


class FaultRun:
    def __init__(self, broker, cluster, seed):
        self.broker, self.cluster, self.random = broker, cluster, random.Random(seed)
        self.topic = cluster.topics.ensure(f"{cluster.name}.events", PARTITIONS).name
        self.counts, self.sums = Counter(), Counter()
        self.running, self.thaws = [], []

    def run(self, faults, pause_s):
        self.cluster.define(PIPELINE)
        self.start()
        self.cluster.until(self.running[0].is_ready)
        self.compact_eagerly()
        with self.streaming():
            for number, fault in enumerate(faults):
                print(f"{number + 1}: {fault} among {len(self.running)} workers", flush=True)
                getattr(self, fault)()
                if self.random.random() < 0.7:  # or else the next fault meets a restore or a rebalance
                    self.until_work_goes_on()
                time.sleep(self.random.uniform(0, 2 * pause_s))
            for thaw in self.thaws:
                thaw.join()
        self.check_answers()
        for worker in self.running:
            assert worker.stop() == 0, worker.log
        self.check_sketches()
        self.check_trees()

    def until_work_goes_on(self):
        sent = self.counts.total()
        self.cluster.until(lambda: self.cluster.offsets_committed("events") > sent)

    def start(self, state=None):
        self.running.append(self.cluster.start("--standbys", 1, state=state))

    def victim(self):
        return self.running.pop(self.random.randrange(len(self.running)))

    def kill(self):
        (worker := self.victim()).stop(signal.SIGKILL)
        self.start(worker.state)

    def kill_and_lose_disk(self):
        self.victim().crash_and_lose_disk()
        self.start()

    def stop(self):
        (worker := self.victim()).process.send_signal(signal.SIGCONT)
        worker.stop()
        self.start(worker.state)

    def freeze(self):
        process = self.random.choice(self.running).process
        process.send_signal(signal.SIGSTOP)
        self.thaws.append(threading.Timer(FROZEN_S, process.send_signal, [signal.SIGCONT]))
        self.thaws[-1].start()
        if len(self.running) == 1:
            self.start()

    def grow(self):
        while len(self.running) < MOST_WORKERS:
            self.start()

    def shrink(self):
        while len(self.running) > 1:
            self.victim().stop(signal.SIGKILL)

    def lose_all(self):
        """Wherever the aggregator's shards were."""
        while self.running:
            self.victim().crash_and_lose_disk()
        self.start()

    def grow_during_restore(self):
        self.lose_all()
        self.cluster.until(lambda: "Listening" in self.running[0].log)
        self.grow()

    def restart_broker(self):
        self.broker.stop(self.random.choice([signal.SIGTERM, signal.SIGKILL]))
        self.broker.start()
        for worker in [worker for worker in self.running if worker.log.count("role is running") < 3]:
            # A worker that finds no broker as it starts gives up, and its supervisor starts it again.
            self.running.remove(worker)
            worker.stop(signal.SIGKILL)
            self.start(worker.state)

    def compact_eagerly(self):
        entries = [
            ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
            for name, value in EAGER_COMPACTION.items()
        ]
        for topic in map(Layout(self.cluster.name).changelog, ("ingest", "aggregate")):
            resource = ConfigResource("topic", topic, incremental_configs=entries)
            self.cluster.topics.admin.incremental_alter_configs([resource])[resource].result()

    @contextmanager
    def streaming(self):
        done = threading.Event()
        feeder = threading.Thread(target=self.feed, args=[done, random.Random(self.random.random())])
        feeder.start()
        try:
            yield
        finally:
            done.set()
            feeder.join()

    def feed(self, done, chance):
        settings = {"bootstrap.servers": self.cluster.broker, "enable.idempotence": True, "log_level": 0}
        producer, sent = Producer(settings), 0
        while not done.wait(0.1):
            for _ in range(200):
                x, y, site, cents = (
                    chance.random(),
                    chance.random(),
                    chance.choice(SITES),
                    chance.randrange(999),
                )
                user = chance.randrange(5000)  # few enough for the sketches to keep them all
                row = {"ts": 1_700_000_000 + sent // 200, "user": user, "site": site}
                row |= {"n": sent, "page": f"/{chance.randrange(20)}"}
                row |= {"cents": cents, "x": x, "y": y, "label": str((y if sent // 40_000 % 2 else x) > 0.5)}
                producer.produce(self.topic, json.dumps(row), partition=sent % PARTITIONS)
                self.counts[site] += 1
                self.sums[site] += cents
                sent += 1
            producer.flush()

    def check_answers(self):
        cluster, worker, total = self.cluster, self.running[0], self.counts.total()
        cluster.until_covered(worker, "events", total)
        cluster.until(lambda: cluster.client(worker).describe("tree")["seen"] >= total)
        expected = {site: (self.counts[site], self.sums[site]) for site in self.counts}
        for client in (cluster.client(worker), cluster.client()):
            rows = client.query("SELECT site, count(*), sum(cents) FROM events GROUP BY site").rows
            assert {site: tuple(figures) for site, *figures in rows} == expected
            assert client.describe("tree")["seen"] == total
            assert list(client.query("SELECT missing(n), doubled(n) FROM events").rows[0]) == [[], []]
        cluster.until(lambda: all(worker.is_ready() for worker in self.running))

    def check_sketches(self):
        """The finest cells and the coarsest, as the aggregator's changelog has them."""
        (definition,) = load_pipeline(self.cluster.file).rollups_of("events")
        disk, page_type = self.changelog("aggregate"), PageType(definition)
        shards = [StateStore(disk, keys.shard_store(definition.id, n)) for n in range(definition.shards)]
        assert all(shard.pages for shard in shards)
        view = GlobalView({definition.id: shards}, wall_clock())
        rows = [msgspec.json.decode(record.value()) for record in self.cluster.consume(self.topic)]
        for grid in (definition.rollup.grid, *definition.rollup.grid.levels()[:3]):
            span, expected = int(grid.every), defaultdict(list)
            for row in rows:
                expected[row["ts"] * SECOND // span * span, (row["site"],)].append(row)
            cells = page_type.concat(view.pages(definition, within=[grid]))
            cells = page_type.merge(cells.starting_at(cells.starts // span * span), None)
            assert sorted(keys_in(cells)) == sorted(expected)
            for index, cell in enumerate(keys_in(cells)):
                check_cell(page_type, cells, index, expected[cell])
            print(f"{len(cells):,} cells of {span // SECOND} s hold what a recount gives.", flush=True)

    def changelog(self, role):
        disk = MemoryDisk()
        records = self.cluster.consume(Layout(self.cluster.name).changelog(role))
        disk.apply(change_of(record.key(), record.value(), record.offset()) for record in records)
        return disk

    def check_trees(self):
        definition = load_pipeline(self.cluster.file).model("tree")
        changelog = self.changelog("ingest")
        records = self.cluster.consume(self.topic)
        for partition in range(PARTITIONS):
            store = StateStore(changelog, keys.partition_store(definition.id, partition))
            own = [record for record in records if record.partition() == partition]
            assert store.manifest.offset == len(own)
            calm = kind_of(definition).start()
            calm.learn(Decoder(definition.stream).decode(own).batch)
            assert [store.read(page) for page in store.labelled(LEARNER)] == [calm.to_bytes()]


def run_faults(faults, seed, folder, pause_s):
    """Returns the number of events."""
    with jar_broker() as broker, closing(Cluster(broker.address, "faults", folder)) as cluster:
        run = FaultRun(broker, cluster, seed)
        run.run(faults, pause_s)
        return run.counts.total()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--pause", type=float, default=1.0, help="mean seconds between faults")
    options = parser.parse_args()
    work = Path(tempfile.mkdtemp(prefix="sketchwood-faults-"))
    print(f"Seed {options.seed}. Workers' logs are in {work}.")
    chosen = random.Random(options.seed).choices(list(FAULTS), FAULTS.values(), k=options.faults)
    events = run_faults(chosen, options.seed, work, options.pause)
    print(f"{events:,} events through {options.faults} faults: counts, sums, sketches and trees are right.")

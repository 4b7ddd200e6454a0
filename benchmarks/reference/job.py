"""The reference job: its events, and its pipeline file."""

import time
from dataclasses import dataclass
from uuid import UUID

import msgspec
import numpy as np
from confluent_kafka import Producer

_START_MS = 1_767_225_600_000
_BLOCK = 50_000


@dataclass(frozen=True)
class Job:
    events: int = 4_000_000
    partitions: int = 4
    sites: int = 20
    numbers: int = 10
    texts: int = 0
    format: str = "json"
    sketches: bool = True
    model: bool = True
    every: str | None = "1m"
    keep: str | None = None
    rate: int = 10_000  # events a second of event time, which decides how many rows a cell gets
    is_live: bool = False  # whether they are sent at that rate while a contestant runs
    default_sketches: bool = False  # whether peers take the library's sizes, which are smaller than ours
    has_ids: bool = False  # whether each event has a UUID
    shaping: str = ""  # more keys of the stream, which only Sketchwood takes

    @property
    def features(self):
        return {f"x{n}": "number" for n in range(self.numbers)} | {f"t{n}": "text" for n in range(self.texts)}

    @property
    def fields(self):
        rollup = {"user": "text", "site": "text", "item": "text", "amount": "number"}
        return (rollup if self.sketches else {}) | (self.features | {"label": "text"} if self.model else {})

    def pipeline(self, name, topic):
        declared = self.fields | ({"id": "text"} if "unique" in self.shaping else {})
        fields = ", ".join(f'{field} = "{kind}"' for field, kind in declared.items())
        text = f'name = "{name}"\n[streams.events]\ntopic = "{topic}"\nformat = "{self.format}"\n'
        text += f'time = "ts"\nfields = {{ {fields} }}\n{self.shaping}\n'
        if self.sketches:
            text += '[[streams.events.rollups]]\nby = ["site"]\n'
            text += f'every = "{self.every}"\n' if self.every else ""
            text += 'distinct = ["user"]\nquantiles = ["amount"]\nfrequent = ["item"]\n'
            text += f'keep = "{self.keep}"\n' if self.keep else ""
        if self.model:
            features = msgspec.json.encode(list(self.features)).decode()
            text += (
                f'[models.tree]\nstream = "events"\nkind = "cvfdt"\nfeatures = {features}\nlabel = "label"\n'
            )
        return text

    def records(self, seed=0):
        random = np.random.default_rng(seed)
        encode = getattr(msgspec, self.format).encode
        keys = ["ts", "user", "site", "item", "amount", *self.features, "label"]
        event = msgspec.defstruct("Event", keys + ["id"] * self.has_ids)
        weights = random.random(len(self.features))
        for start in range(0, self.events, _BLOCK):
            count = min(_BLOCK, self.events - start)
            weights[:3] = np.abs(weights[:3] + random.normal(0, 0.1, 3))  # the hyperplane drifts
            x = random.random((len(weights), count)).round(6)
            above = (weights @ x > weights.sum() / 2) ^ (random.random(count) < 0.05)
            columns = [
                _START_MS + np.arange(start, start + count) * 1000 // self.rate,
                _named("user-", random.integers(0, 1_000_000, count)),
                _named("site-", random.integers(0, self.sites, count)),
                _named("item-", random.zipf(1.2, count) % 100_000),
                random.lognormal(3, 1, count).round(2),
                *x[: self.numbers],
                *(_named("v", (column * 20).astype(int)) for column in x[self.numbers :]),
                np.where(above, "yes", "no"),
            ]
            ids = [(UUID(bytes=random.bytes(16)) for _ in range(count))] * self.has_ids
            yield from map(encode, map(event, *(column.tolist() for column in columns), *ids))

    def produce(self, broker, topic):
        records = self._paced(list(self.records())) if self.is_live else self.records()
        self.send(Producer({"bootstrap.servers": broker, "linger.ms": 50}), topic, records)

    def _paced(self, records):
        started = time.monotonic()
        for number, record in enumerate(records):
            if number % (self.rate // 100) == 0:
                time.sleep(max(0, started + number / self.rate - time.monotonic()))
            yield record

    def send(self, producer, topic, records):
        for number, record in enumerate(records):
            producer.produce(topic, record, partition=number % self.partitions)
            if number % _BLOCK == 0:
                producer.flush()
        producer.flush()


def _named(prefix, numbers):
    return np.char.add(prefix, numbers.astype(str))

"""Records the topics that real workers leave, and puts them on a broker again."""

import fcntl
import json
import lzma
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
from confluent_kafka import Producer, TopicPartition

from sketchwood.schemas.pipeline import load_pipeline
from sketchwood.workers.kafka.layout import own_topics
from tests.stored.pipeline import FOLDER, PIPELINE, QUERIES, ROWS, answers, rows_of
from tests.support.workers import Cluster

PARTITIONS = 2
# Stored state goes by these names, so that only one test at a time can have them.
INPUTS = {"rows": "stored-formats.rows", "verdicts": "stored-formats.verdicts"}
_SETTINGS = ("cleanup.policy", "max.message.bytes", "message.timestamp.type")
UNREADABLE = b"not json"
MORE_ROLLUPS = """
[[streams.rows.rollups]]
by = ["who", "word"]
max_groups = 20
[[streams.rows.rollups]]
by = ["who"]
every = "10s"
keep = "20m"
totals = ["n"]
"""
MORE_QUERIES = [
    "SELECT who, word, count(*) FROM rows GROUP BY 1, 2 ORDER BY 1, 2",
    "SELECT who, count(*), sum(n) FROM rows WHERE ts >= '2023-11-14 23:00:00' GROUP BY 1 ORDER BY 1",
]


def pipeline_text():
    text = PIPELINE.replace('"stored"', '"{name}"').replace(
        "[streams.verdicts]", MORE_ROLLUPS + "[streams.verdicts]"
    )
    for stream, topic in INPUTS.items():
        text = text.replace(f"[streams.{stream}]", f'[streams.{stream}]\ntopic = "{topic}"')
    return text


def load(version):
    return msgspec.msgpack.decode(lzma.decompress((FOLDER / f"format-{version}.topics.xz").read_bytes()))


@contextmanager
def own_inputs(cluster):
    with Path(tempfile.gettempdir(), "sketchwood-stored-formats.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _delete_inputs(cluster)
        try:
            yield
        finally:
            cluster.close()
            _delete_inputs(cluster)


def produce_turn(cluster, turn):
    for stream, rows in rows_of(turn).items():
        cluster.produce(INPUTS[stream], [*rows, *[UNREADABLE] * (stream == "rows")], PARTITIONS)


def has_counted(client, turns):
    """Whether every rollup and model has all of so many turns."""
    rows, labels = turns * ROWS, turns * ROWS - ROWS // 2
    seen = {name: client.describe(name)["seen"] for name in client.pipeline.models}
    covers = [client.query(sql).covers.offsets.get("rows", {}) for sql in (*QUERIES, *MORE_QUERIES)]
    return (
        seen.pop("late") == labels
        and sum(client.describe("late")["covers"]["offsets"]["rows"].values()) == rows + turns
        and set(seen.values()) == {rows}
        and {sum(offsets.values()) for offsets in covers} == {rows + turns}
    )


def record(broker, name, folder, env=None):
    """Two turns, with a clean stop after each. `env` may choose the release that the workers are of."""
    with closing(Cluster(broker, name, folder)) as cluster, own_inputs(cluster):
        cluster.define(pipeline_text())
        turns = []
        for turn in range(2):
            produce_turn(cluster, turn)
            worker = cluster.start(env=env, quick=False)
            client = cluster.client(worker)
            cluster.until(lambda: has_counted(client, turn + 1))  # noqa: B023
            figures = answers(client, MORE_QUERIES)
            assert worker.stop() == 0
            turns.append({topic: _records(cluster, real) for topic, real in _names(cluster).items()})
        found = {topic: cluster.topics.find(real) for topic, real in _names(cluster).items()}
        return {
            "pipeline": pipeline_text(),
            "answers": json.dumps(figures),
            "ids": {topic: each.id for topic, each in found.items()},
            "settings": {
                topic: {key: cluster.topics.settings(each.name)[key] for key in _SETTINGS}
                for topic, each in found.items()
            },
            "records": turns[1],
            "first_turn": {topic: list(map(len, partitions)) for topic, partitions in turns[0].items()},
        }


def replay(cluster, recorded, behind=()):
    """The topics in `behind` are as after the first turn. The inputs lack what ingest has counted."""
    cluster.define(recorded["pipeline"])
    names, ids = _names(cluster, recorded["records"]), {}
    for topic, real in names.items():
        created = cluster.topics.ensure(real, len(recorded["records"][topic]), recorded["settings"][topic])
        ids[recorded["ids"][topic].encode()] = created.id.encode()
    producer = Producer({"bootstrap.servers": cluster.broker, "message.max.bytes": 2**23})
    for topic, real in names.items():
        for partition, records in enumerate(recorded["records"][topic]):
            end = recorded["first_turn"][topic][partition] if topic in behind else len(records)
            for key, value, headers in records[:end]:
                for old, new in ids.items():  # Kafka chooses a topic's id
                    value = value and value.replace(old, new)
                producer.produce(real, value, key, partition, headers=list(map(tuple, headers)))
    assert producer.flush(60) == 0
    counted = [
        TopicPartition(topic, partition, end if "ingest-changelog" in behind else -1)
        for topic in INPUTS.values()
        for partition, end in enumerate(recorded["first_turn"][topic])
    ]
    for deletion in cluster.topics.admin.delete_records(counted).values():
        deletion.result()


def _names(cluster, recorded=None):
    """By what follows the pipeline's name, which differs each time."""
    own = own_topics(load_pipeline(cluster.file))
    names = {real.removeprefix(f"{cluster.name}."): real for real in (*INPUTS.values(), *own)}
    return {
        t: real for t, real in names.items() if (t in recorded if recorded else cluster.topics.find(real))
    }


def _records(cluster, topic):
    partitions = [[] for _ in range(cluster.topics.find(topic).partitions)]
    for message in cluster.consume(topic):
        assert message.offset() == len(partitions[message.partition()])
        partitions[message.partition()].append((message.key(), message.value(), message.headers() or []))
    return partitions


def _delete_inputs(cluster):
    for deletion in cluster.topics.admin.delete_topics(list(INPUTS.values())).values():
        deletion.exception()
    while any(map(cluster.topics.find, INPUTS.values())):
        time.sleep(0.1)

"""`status`, `reset` and `resend` on real Kafka."""

import json
import re
import socket
from itertools import groupby

import pytest
from confluent_kafka import OFFSET_END, Producer, TopicPartition

from sketchwood.schemas.errors import LostDataError, SketchwoodError
from sketchwood.schemas.pipeline import load_pipeline
from sketchwood.schemas.snapshots import MERGE_FORMAT, Chunk
from sketchwood.workers.kafka.admin.pipeline_status import pipeline_status
from sketchwood.workers.kafka.admin.resend import Resend
from sketchwood.workers.kafka.admin.reset import Reset
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.layout import MERGE_PARTITIONS, Layout, own_topics
from sketchwood.workers.state import keys
from tests.support.workers import sketchwood

VISITS = """
name = "{name}"
[streams.visits]
topic = "{name}.visits"
fields = { site = "text", spent = "number", bought = "text" }
[[streams.visits.rollups]]
by = ["site"]
quantiles = ["spent"]
"""
WITH_MODEL = f"""{VISITS}
[models.buyer]
stream = "visits"
kind = "vfdt"
features = ["spent"]
label = "bought"
output = "{{name}}.out"
"""


def visits(site, count):
    return [{"site": site, "spent": n, "bought": str(n % 2)} for n in range(count)]


def status_of(cluster):
    return pipeline_status(load_pipeline(cluster.file), Connection(cluster.broker))


def command(cluster, name, *flags, **options):
    return sketchwood(name, cluster.file, "--broker", cluster.broker, *flags, **options)


def drop_records(cluster, topic, partitions, up_to=OFFSET_END):
    places = [TopicPartition(topic, partition, up_to) for partition in range(partitions)]
    for request in cluster.topics.admin.delete_records(places).values():
        request.result()


def test_status_tells_owners_from_standbys_and_shows_the_lag_when_they_have_gone(cluster):
    cluster.define(VISITS)
    topic = f"{cluster.name}.visits"
    cluster.produce(topic, [*visits("a", 99), b"unreadable"], partitions=2)
    with pytest.raises(SketchwoodError, match="no worker of pipeline"):
        status_of(cluster)
    workers = [cluster.start("--standbys", 1), cluster.start("--standbys", 1, "--role", "ingest")]
    names = [f"{socket.gethostname()}-{worker.process.pid}" for worker in workers]

    def settled():
        found = status_of(cluster)
        shared = all(slot.standbys for slot in found.slots[:2]) and not found.problems
        return shared and found.lag == 0 and found.definitions[0].accepted == 99 and found

    found = cluster.until(settled)
    for worker, name in zip(workers, names, strict=True):
        (owned,) = (slot for slot in found.slots[:2] if slot.owner == name)
        assert [*owned.standbys, name] in (names, names[::-1])
        cluster.until(lambda w=worker, s=owned.slot: f"ingest role is running, with slots [{s}]" in w.log)
    assert (found.slots[2].role, found.slots[2].owner) == ("aggregate", names[0])
    assert (found.definitions[0].rejected, found.definitions[0].missing) == (1, [])
    assert found.dead_letters == len(cluster.consume(f"{cluster.name}.dead-letters")) > 0

    assert [worker.stop() for worker in workers] == [0, 0]
    cluster.until(lambda: sum("no worker" in problem for problem in status_of(cluster).problems) == 2)
    cluster.produce(topic, visits("b", 7))
    printed = json.loads(command(cluster, "status", "--json").stdout)
    assert printed["slots"][0] == {
        "role": "ingest",
        "slot": 0,
        "owner": None,
        "standbys": [],
        "partitions": [{"topic": topic, "partition": 0, "offset": 50, "end": 54, "lag": 4}],
    }
    ages, later = printed["definitions"][0]["checkpoint_age_s"], status_of(cluster).definitions[0]
    assert 0 < ages["1"] <= later.checkpoint_age_s[1]
    drop_records(cluster, topic, 1, up_to=52)
    text = command(cluster, "status").stdout
    assert ["ingest", "1", "-", f"{topic}:1", "50", "3"] in map(str.split, text.splitlines())
    assert "Input lag: 7." in text
    assert "problem: no worker has the ingest role." in text
    assert f'partition 0 of topic "{topic}" has dropped 2 offsets' in text


def test_reset_waits_for_the_workers_and_for_a_yes_and_spares_the_users_topics(cluster):
    cluster.define(WITH_MODEL)
    topic, pipeline = f"{cluster.name}.visits", load_pipeline(cluster.file)
    cluster.produce(topic, visits("a", 100), partitions=1)
    worker = cluster.start()
    assert cluster.until_covered(worker, "visits", 100) == 100
    with pytest.raises(SketchwoodError, match=f"are running: .*-{worker.process.pid}"):
        Reset(pipeline, Connection(cluster.broker))
    assert worker.stop() == 0
    drop_records(cluster, topic, 1, up_to=30)
    before = {name: cluster.topics.find(name) for name in own_topics(pipeline)}

    for answer in ("", "n\n"):
        declined = command(cluster, "reset", input=answer, check=False)
        assert (declined.returncode, declined.stdout.strip()) == (1, "")
        assert "no longer has its first 30 offsets" in declined.stderr
    assert {name: cluster.topics.find(name) for name in before} == before

    command(cluster, "reset", input="y\n")
    assert not any(map(cluster.topics.find, before))
    groups = cluster.topics.admin.list_consumer_groups().result().valid
    assert not [group.group_id for group in groups if group.group_id.startswith(f"{cluster.name}.")]
    assert (len(cluster.consume(topic)), len(cluster.consume(f"{cluster.name}.out"))) == (70, 100)
    assert "has no state" in command(cluster, "reset", "--yes").stdout
    assert cluster.until_covered(cluster.start(state=worker.state), "visits", 100) == 70


def test_reset_spares_an_input_that_has_the_name_of_one_of_its_own_topics(cluster):
    cluster.define(VISITS.replace("{name}.visits", "{name}.dead-letters"))
    cluster.produce(f"{cluster.name}.dead-letters", visits("a", 3))
    Reset(load_pipeline(cluster.file), Connection(cluster.broker)).run()
    assert len(cluster.consume(f"{cluster.name}.dead-letters")) == 3


def test_resend_restores_what_the_merge_topic_dropped_while_ingest_goes_on(cluster):
    cluster.define(WITH_MODEL)
    topic, layout = f"{cluster.name}.visits", Layout(cluster.name)
    cluster.produce(topic, visits("early", 100), partitions=2)
    first = cluster.start()
    cluster.until_covered(first, "visits", 100)
    assert first.stop() == 0

    cluster.produce(topic, visits("dropped", 50))
    cluster.start("--role", "ingest")
    cluster.until(lambda: cluster.offsets_committed("visits") == 150)
    drop_records(cluster, layout.merge, MERGE_PARTITIONS)
    client = cluster.client(cluster.start("--role", "aggregate", "--role", "query"))
    cluster.until(lambda: sum("missed snapshots" in problem for problem in status_of(cluster).problems) == 2)
    with pytest.raises(LostDataError, match="sketchwood resend"):
        cluster.client().query("SELECT count(*) FROM visits")

    assert re.search(r"rollups\[0\]: sent [1-9]\d* snapshots", command(cluster, "resend").stdout)
    assert cluster.until(lambda: client.describe("buyer"))["seen"] == 150
    cluster.produce(topic, visits("late", 10))
    sql = "SELECT site, count(*), sum(spent) FROM visits GROUP BY site ORDER BY site"
    truth = [["dropped", 50, 1225], ["early", 100, 4950], ["late", 10, 45]]
    cluster.until(lambda: [list(row) for row in client.query(sql).rows] == truth)
    assert status_of(cluster).problems == []


def test_resend_does_not_vouch_for_a_damaged_store(cluster):
    many = [f"f{number}" for number in range(12)]
    fields = ", ".join(f'{field} = "integer"' for field in many)
    cluster.define(
        VISITS.split("fields")[0] + f"fields = {{ {fields} }}\n[[streams.visits.rollups]]\ndistinct = {many}"
    )
    layout, pipeline = Layout(cluster.name), load_pipeline(cluster.file)
    cluster.produce(f"{cluster.name}.visits", [dict.fromkeys(many, n) for n in range(20_000)], partitions=2)
    worker = cluster.start("--role", "ingest")
    cluster.until(lambda: cluster.offsets_committed("visits") == 20_000)
    assert worker.stop() == 0
    producer = Producer({"bootstrap.servers": cluster.broker})
    for record in cluster.consume(layout.changelog("ingest")):
        if record.partition() == 0 and not keys.is_manifest(record.key()):
            producer.produce(record.topic(), None, record.key(), 0)
    assert producer.flush(60) == 0
    drop_records(cluster, layout.merge, MERGE_PARTITIONS)

    with pytest.raises(LostDataError, match=r"rollups\[0\], partition 0: stored pages are missing"):
        list(Resend(pipeline, Connection(cluster.broker)).run())
    sent = [MERGE_FORMAT.decode(record.value()) for record in cluster.consume(layout.merge)]
    steps = [record.record if isinstance(record, Chunk) else record for record in sent]
    assert [step for step, _ in groupby(each.step for each in steps)] == ["begin", "page", "report"]
    assert (steps[-1].report.partition, steps[-1].report.offset) == (1, 10_000)

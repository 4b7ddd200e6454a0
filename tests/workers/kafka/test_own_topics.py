"""A pipeline's topics, when someone else has made or deleted them."""

import json
import os
import subprocess
from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError

from tests.support.workers import sketchwood

VISITS = """
name = "{name}"
[streams.visits]
topic = "{name}.visits"
fields = { spent = "number" }
[[streams.visits.rollups]]
totals = ["spent"]
"""
GOOD, BAD = {"spent": 1}, {"spent": "much"}


@pytest.mark.parametrize(
    ("topic", "partitions", "policy", "message"),
    [
        ("ingest-changelog", 3, "delete", "has cleanup.policy=delete"),
        ("aggregate-changelog", 4, "compact,delete", "has cleanup.policy=compact,delete"),
        ("merge", 4, "compact", "has cleanup.policy=compact"),
        ("ingest-changelog", 1, "compact", "needs 3 partitions, and has 1"),
    ],
)
def test_a_topic_that_would_lose_state_or_slots_is_refused(cluster, topic, partitions, policy, message):
    cluster.define(VISITS)
    cluster.produce(f"{cluster.name}.visits", [GOOD], partitions=3)
    cluster.topics.ensure(f"{cluster.name}.{topic}", partitions, {"cleanup.policy": policy})
    checked = sketchwood("check", cluster.file, "--broker", cluster.broker, check=False)
    assert checked.returncode == 1
    assert f'{topic}" {message}' in checked.stdout
    assert f'{topic}" {message}' in cluster.start().failure()


def test_the_printed_script_names_each_topic_and_right_and_keeps_a_principal_as_text(cluster, tmp_path):
    cluster.define(VISITS)
    principal = "User:CN=a b,O=$(id);'x"
    arguments = ["topics", cluster.file, "--partitions", 3, "--principal", principal]
    for tool in ("kafka-topics.sh", "kafka-acls.sh"):
        (tmp_path / tool).write_text("#!/bin/sh\nprintf '%s\\n' \"$@\"\n")
        (tmp_path / tool).chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    script = sketchwood(*arguments).stdout
    words = subprocess.run(["sh"], input=script, env=env, capture_output=True, text=True).stdout.splitlines()
    needs = json.loads(sketchwood(*arguments, "--json").stdout)
    assert words.count(f"--allow-principal={principal}") == len(
        {(a["resource"], a["name"]) for a in needs["acls"]}
    )
    assert words.count("--create") == len(needs["topics"])

    cluster.produce(f"{cluster.name}.visits", [GOOD] * 3, partitions=3)
    for topic in needs["topics"]:
        cluster.topics.ensure(**topic)
    before = {topic for topic in cluster.topics.names() if cluster.name in topic}
    assert cluster.until_covered(cluster.start(), "visits", 3) == 3
    assert {topic for topic in cluster.topics.names() if cluster.name in topic} == before


def test_a_deleted_dead_letter_topic_is_made_again_and_gets_the_letters_that_follow(cluster):
    cluster.define(VISITS)
    topic, letters = f"{cluster.name}.visits", f"{cluster.name}.dead-letters"
    cluster.produce(topic, [GOOD, BAD], partitions=1)
    worker = cluster.start()
    assert cluster.until_covered(worker, "visits", 2) == 1
    cluster.topics.admin.delete_topics([letters])[letters].result()
    cluster.produce(topic, [{"spent": "more"}, GOOD])
    assert cluster.until_covered(worker, "visits", 4) == 2
    assert {record.value() for record in cluster.consume(letters)} == {b'{"spent": "more"}'}
    assert cluster.topics.settings(letters)["retention.ms"] == "-1"


def test_one_reply_that_lacks_a_topic_is_not_taken_for_its_deletion(cluster, monkeypatch):
    topic = cluster.topics.ensure(cluster.name, 1)
    admin, absent = cluster.topics.admin, SimpleNamespace(error=KafkaError(KafkaError.UNKNOWN_TOPIC_OR_PART))
    stale = [SimpleNamespace(topics={topic.name: absent})]
    ask = admin.list_topics
    monkeypatch.setattr(admin, "list_topics", lambda *a, **k: stale.pop() if stale else ask(*a, **k))
    assert not cluster.topics.is_gone(topic)
    assert not stale
    admin.delete_topics([topic.name])[topic.name].result()
    assert cluster.until(lambda: cluster.topics.is_gone(topic))

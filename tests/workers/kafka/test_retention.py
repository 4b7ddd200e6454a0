"""Dead letters and their receipts outlast the broker's default retention."""

import os
from contextlib import closing

import pytest
from confluent_kafka.admin import ConfigResource, ResourceType

from sketchwood.schemas.pipeline import load_pipeline
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.ingest import IngestJob
from sketchwood.workers.kafka.settings import WorkerSettings
from tests.support.commands import invoke
from tests.support.secure_broker import secure_broker
from tests.support.workers import Cluster, sketchwood

PIPELINE = """
name = "{name}"
[streams.visits]
topic = "{name}.visits"
fields = { code = "integer" }
[[streams.visits.rollups]]
"""
FOR_EVER = ("-1", "-1")


def retention(cluster, name):
    topic = ConfigResource(ResourceType.TOPIC, f"{cluster.name}.{name}")
    found = cluster.topics.admin.describe_configs([topic])[topic].result()
    return found["retention.ms"].value, found["retention.bytes"].value


def with_one_letter(cluster):
    cluster.define(PIPELINE)
    cluster.produce(f"{cluster.name}.visits", [{"code": 1}, {"code": "x"}], 1)
    worker = cluster.start()
    assert cluster.until_covered(worker, "visits", 2) == 1
    return worker


def test_a_worker_makes_a_dead_letter_topic_that_keeps_everything(cluster):
    with_one_letter(cluster)
    assert retention(cluster, "dead-letters") == FOR_EVER


@pytest.mark.parametrize("exists", [False, True])
def test_drift_events_are_kept(cluster, exists):
    fields = PIPELINE.replace('"integer"', '"integer", label = "text"')
    cluster.define(
        fields + '[models.m]\nstream = "visits"\nkind = "vfdt"\nfeatures = ["code"]\nlabel = "label"'
    )
    for name in ("visits", "drift")[: 1 + exists]:
        cluster.topics.ensure(f"{cluster.name}.{name}", 1)
    IngestJob(
        load_pipeline(cluster.file), WorkerSettings(Connection(cluster.broker), cluster.folder)
    ).prepare()
    cluster.until(lambda: retention(cluster, "drift") == FOR_EVER, timeout=10)


def test_a_worker_lifts_the_brokers_retention_from_a_dead_letter_topic_that_exists(cluster):
    cluster.topics.ensure(f"{cluster.name}.dead-letters", 1, {"cleanup.policy": "delete"})
    with_one_letter(cluster)
    assert retention(cluster, "dead-letters") == FOR_EVER


def test_receipts_are_kept_on_a_topic_that_was_made_by_hand(cluster):
    cluster.define(PIPELINE)
    for name in ("dead-letters", "dead-letters-resent"):
        cluster.topics.ensure(f"{cluster.name}.{name}", 1)
    invoke("dead-letters", cluster.file, "--broker", cluster.broker, "--resend")
    cluster.until(lambda: retention(cluster, "dead-letters-resent") == FOR_EVER, timeout=10)


def test_a_retention_that_someone_set_on_the_topic_stays(cluster):
    cluster.define(PIPELINE)
    for name in ("dead-letters", "dead-letters-resent"):
        cluster.topics.ensure(f"{cluster.name}.{name}", 1, {"retention.ms": "86400000"})
    invoke("dead-letters", cluster.file, "--broker", cluster.broker, "--resend")
    assert retention(cluster, "dead-letters-resent") == ("86400000", "-1")


def test_each_missing_right_is_named_and_nothing_is_changed(can_start_brokers, name, tmp_path):
    with secure_broker(tmp_path) as secure, closing(Cluster(secure.open_address, name, tmp_path)) as cluster:
        assert with_one_letter(cluster).stop() == 0
        cluster.define(PIPELINE.replace("integer", "text"))
        receipts = cluster.topics.ensure(f"{name}.dead-letters-resent", 1).name
        secure.add_user(name)
        rights = [(right, "TOPIC", f"{name}.*") for right in ("READ", "WRITE")]
        rights += [
            ("DESCRIBE", "GROUP", "sketchwood.reader"),
            ("WRITE", "TRANSACTIONAL_ID", f"{name}.resend"),
        ]
        secure.allow(name, [*rights, ("DESCRIBE_CONFIGS", "TOPIC", receipts)])
        env = os.environ | secure.variables("scram", SASL_USERNAME=name)
        command = ("dead-letters", cluster.file, "--broker", secure.addresses["scram"])

        resend = sketchwood(*command, "--resend", env=env)
        assert f'cannot tell whether topic "{name}.visits" is compacted' in resend.stdout
        assert "Allow DescribeConfigs and AlterConfigs" in resend.stderr
        assert "needs Write and Delete" in sketchwood(*command, "--drop-resent", env=env, check=False).stderr
        assert [len(cluster.consume(f"{name}.{topic}")) for topic in ("visits", "dead-letters")] == [2, 1]

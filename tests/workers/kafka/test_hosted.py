"""A real Kafka that refuses what hosted ones refuse, and takes AWS's tokens."""

import json
import os
import random
from base64 import b85encode
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import Producer

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.model_updates import UPDATE_FORMAT
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.pieces import Assembler
from sketchwood.workers.kafka.topics import Topics
from tests.support.broker import jar_broker
from tests.support.ports import free_port
from tests.support.workers import Cluster, sketchwood

VISITS = """
name = "{name}"
[streams.visits]
topic = "{name}.visits"
fields = { user = "text", spent = "number" }
[[streams.visits.rollups]]
distinct = ["user"]
totals = ["spent"]
"""
IAM_ADDRESS = f"127.0.0.1:{free_port()}"
IAM = {
    "SKETCHWOOD_SASL_MECHANISM": "AWS_MSK_IAM",
    "SKETCHWOOD_TLS": "false",
    "AWS_REGION": "eu-west-1",
    "AWS_ACCESS_KEY_ID": "KNOWN",
    "AWS_SECRET_ACCESS_KEY": "hush-hush",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def hosted_settings(broker):
    return {
        "create.topic.policy.class.name": "HostedRules",
        "group.max.session.timeout.ms": 60_000,
        "listeners": f"PLAINTEXT://{broker.address},CONTROLLER://{broker.controller},IAM://{IAM_ADDRESS}",
        "advertised.listeners": f"PLAINTEXT://{broker.address},IAM://{IAM_ADDRESS}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,IAM:SASL_PLAINTEXT",
        "listener.name.iam.sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.iam.oauthbearer.sasl.server.callback.handler.class": "HostedRules$Iam",
        "listener.name.iam.oauthbearer.sasl.jaas.config": (
            "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;"
        ),
    }


@pytest.fixture(scope="module")
def broker(can_start_brokers):
    with jar_broker(hosted_settings, plugin=Path(__file__).parents[2] / "support/HostedRules.java") as kafka:
        yield kafka.address


def run(cluster, command, *arguments, **options):
    return sketchwood(command, cluster.file, *arguments, "--broker", cluster.broker, **options).stdout


def test_a_topic_is_drafted_checked_counted_and_asked_through_an_iam_login(cluster, tmp_path):
    env = os.environ | IAM | {"SKETCHWOOD_BROKER": IAM_ADDRESS}
    rows = [{"user": f"u{n % 70}", "site": "ab"[n % 2], "spent": n / 4} for n in range(500)]
    cluster.produce(cluster.name, rows, partitions=2)
    cluster.file.write_text(sketchwood("init", "--topic", cluster.name, env=env).stdout)
    checked = sketchwood("check", cluster.file, env=env).stdout
    assert "refuses segment.bytes=" in checked
    assert [topic for topic in cluster.topics.names() if cluster.name in topic] == [cluster.name]
    worker = cluster.start("--broker", IAM_ADDRESS, "--verbose", env=env)
    assert cluster.until_covered(worker, cluster.name, 500) == 500
    answer = sketchwood("query", cluster.file, f"SELECT sum(spent) FROM {cluster.name}", "--json", env=env)
    assert json.loads(answer.stdout)["rows"] == [[sum(row["spent"] for row in rows)]]
    assert cluster.topics.settings(f"{cluster.name}.ingest-changelog")["cleanup.policy"] == "compact"
    letters = cluster.topics.settings(f"{cluster.name}.dead-letters")
    assert (letters["max.message.bytes"], letters["retention.ms"]) == ("8388608", "-1")
    assert not [word for word in ("hush-hush", "aHR0cHM6", "X-Amz") if word in worker.log]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"AWS_ACCESS_KEY_ID": "STRANGER"}, "refused the OAuth token"),
        ({"AWS_REGION": ""}, "needs AWS_REGION"),
        ({"AWS_SECRET_ACCESS_KEY": ""}, "cannot sign in with AWS IAM"),
    ],
)
def test_an_iam_login_that_fails_says_why(broker, monkeypatch, changes, message):
    for name, value in (IAM | {"AWS_DEFAULT_REGION": ""} | changes).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SketchwoodError, match=message):
        Topics(Connection.from_environment(IAM_ADDRESS))


def test_a_dead_letter_at_the_size_limit_is_kept_whole_through_a_drop_and_a_resend(cluster):
    limit, topic = 8_388_608, f"{cluster.name}.visits"
    cluster.define(VISITS)
    cluster.topics.ensure(topic, 1, {"max.message.bytes": str(limit)})
    noise = random.Random(0).randbytes(limit - 100)
    padded = json.dumps({"spent": "much", "notes": b85encode(noise).decode()[: limit - 200]}).encode()
    producer = Producer({"bootstrap.servers": cluster.broker, "message.max.bytes": 2 * limit})
    for value in (noise, b'{"user": {}}', padded):
        producer.produce(topic, value, b"key", headers=[("from", b"me")])
    producer.flush()
    worker = cluster.start()
    assert cluster.until_covered(worker, "visits", 3) == 0
    assert worker.stop() == 0

    def kept():
        letters = Assembler().whole(cluster.consume(f"{cluster.name}.dead-letters"))
        assert {(each.key(), each.headers()[0]) for each in letters} == {(b"key", ("from", b"me"))}
        return [each.value() for each in letters]

    assert kept() == [noise, b'{"user": {}}', padded]
    run(cluster, "dead-letters", "--drop", 'visits: field "user"')
    assert kept() == [noise, padded]
    cluster.define(VISITS.replace('spent = "number"', 'spent = "text"').replace('totals = ["spent"]', ""))
    assert "Sent 1 again" in run(cluster, "dead-letters", "--resend")
    assert cluster.consume(topic)[-1].value() == padded


def test_a_model_larger_than_its_topic_takes_is_published_in_pieces(broker, name, tmp_path):
    with closing(Cluster(broker, f"{name}tiny", tmp_path)) as cluster:
        model = 'stream = "visits"\nkind = "linear"\nfeatures = ["user"]\nlabel = "spent"\nbits = 20'
        cluster.define(f"{VISITS}[models.buyer]\n{model}")
        rows = [{"user": f"u{n}", "spent": n % 5} for n in range(60_000)]
        cluster.produce(f"{cluster.name}.visits", rows, partitions=1)
        worker = cluster.start()
        cluster.until(lambda: cluster.client(worker).describe("buyer")["seen"] == len(rows))

        def newest():
            updates = Assembler().whole(cluster.consume(f"{cluster.name}.models"))
            return (
                updates
                and (update := UPDATE_FORMAT.decode(updates[-1].value())).version == len(rows)
                and update
            )

        assert len(cluster.until(newest).model) > 1_048_588


def test_a_session_timeout_that_the_broker_refuses_is_one_clear_error(cluster):
    cluster.define(VISITS)
    cluster.topics.ensure(f"{cluster.name}.visits", 1)
    worker = cluster.start("--session-timeout", 90)
    assert "refuses a session timeout of 90 s. Set --session-timeout" in worker.failure()
    assert "Traceback" not in worker.log

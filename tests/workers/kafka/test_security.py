"""Every way to connect, and the ACLs of docs/security.md, on a real Kafka."""

import json
import os
import re
import socket
import ssl
import time
from base64 import b64encode
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import pytest
from confluent_kafka import Producer

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.faust.credentials import credentials_of
from sketchwood.workers.kafka.topics import TIMEOUT_S, Topics
from tests.support.broker import NoBrokerError
from tests.support.certificates import Authority
from tests.support.secure_broker import PASSWORD, USER, secure_broker
from tests.support.workers import Cluster, sketchwood

VISITS = """
name = "{name}"
[streams.visits]
topic = "in-{name}"
fields = { id = "integer", spent = "number", bought = "text" }
[[streams.visits.rollups]]
"""
WITH_MODEL = f"""{VISITS}
[streams.labels]
topic = "in-{{name}}-labels"
fields = {{ id = "integer", returned = "text" }}
[models.buyer]
stream = "visits"
kind = "vfdt"
features = ["spent"]
id = "id"
label = "returned"
labels = {{ stream = "labels" }}
output = "out-{{name}}"
"""
DENIAL = r'(\w+) is not allowed on (\w+) "(.+?)"'
ROWS = [{"id": n, "spent": n / 2, "bought": str(n % 2), "returned": str(n % 2)} for n in range(100)]


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    try:
        with secure_broker(tmp_path_factory.mktemp("secure")) as broker:
            yield broker
    except NoBrokerError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))


@pytest.fixture
def cluster(secure, name, tmp_path):
    with closing(Cluster(secure.open_address, name, tmp_path)) as workers:
        workers.define(VISITS)
        yield workers


@pytest.fixture
def connect(secure, monkeypatch):
    def connect(listener, settings_of=None, **changes):
        for name, value in secure.variables(settings_of or listener, **changes).items():
            monkeypatch.setenv(name, value)
        return Connection.from_environment(secure.addresses[listener])

    return connect


def start(cluster, address, variables, *flags):
    """A worker on another listener than the test's own."""
    return cluster.start("--broker", address, *flags, env=os.environ | variables)


def assert_keeps_secrets(text, secure):
    basic = b64encode(f"{USER}:{quote(PASSWORD, safe='')}".encode()).decode()
    for secret in (PASSWORD, quote(PASSWORD, safe=""), basic, *secure.tokens.issued):
        assert secret not in text


@pytest.mark.parametrize("listener", ["tls", "mutual", "plain", "scram", "clear"])
def test_a_worker_counts_through_each_kind_of_listener_and_logs_no_secret(secure, cluster, listener):
    cluster.produce(f"in-{cluster.name}", ROWS, partitions=1)
    address, variables = secure.addresses[listener], secure.variables(listener)
    worker = start(cluster, address, variables, "--role", "ingest", "--verbose")
    cluster.until(lambda: cluster.offsets_committed("visits") == len(ROWS))
    assert worker.stop() == 0
    assert "Successfully synced group" in worker.log  # by Faust's client. The other read and committed
    assert_keeps_secrets(worker.log, secure)


def test_a_worker_outlives_its_oauth_tokens_and_an_outage_of_their_provider(secure, cluster, monkeypatch):
    tokens = secure.tokens
    monkeypatch.setattr(tokens, "lifetime_s", 4)
    cluster.produce(f"in-{cluster.name}", ROWS, partitions=1)
    worker = start(cluster, secure.addresses["oauth"], secure.variables("oauth"), "--verbose")
    assert cluster.until_covered(worker, "visits", len(ROWS)) == len(ROWS)
    monkeypatch.setattr(tokens, "forced_reply", (503, {}))
    time.sleep(tokens.lifetime_s + 1)  # the broker ends every session when its token expires
    tokens.forced_reply = None
    cluster.produce(f"in-{cluster.name}", ROWS)
    assert cluster.until_covered(worker, "visits", 2 * len(ROWS)) == 2 * len(ROWS)
    assert "it answered 503" in worker.log
    assert_keeps_secrets(worker.log, secure)


@pytest.mark.parametrize(
    ("listener", "settings_of", "changes", "message"),
    [
        ("plain", None, {"SASL_PASSWORD": PASSWORD + "x"}, "refused the login"),
        ("scram", None, {"SASL_PASSWORD": PASSWORD + "x"}, "refused the login"),
        ("plain", "scram", {}, "takes only PLAIN"),
        ("oauth", None, {"OAUTH_CLIENT_SECRET": PASSWORD + "x"}, r"answered 401 \(invalid_client\)"),
        ("oauth", None, {"OAUTH_CA": None}, "token from .* certificate is not trusted"),
        ("oauth", None, {"OAUTH_SCOPE": "other"}, r"refused the OAuth token \(insufficient_scope\)"),
        ("tls", None, {"TLS_CA": None, "TLS": "true"}, "certificate is not trusted"),
        ("misnamed", None, {}, "certificate is not trusted"),
        ("mutual", "tls", {}, "wants a client certificate"),
        ("tls", "plain", {}, "takes no login"),
        ("clear", "scram", {}, "does not answer in TLS"),
        ("plain", "tls", {}, "closed the connection. If it needs a login"),
    ],
)
def test_a_refusal_names_its_cause_before_a_request_would_time_out(
    secure, connect, listener, settings_of, changes, message
):
    started = time.monotonic()
    with pytest.raises(SketchwoodError, match=message) as raised:
        Topics(connect(listener, settings_of, **changes)).find("any")
    assert time.monotonic() - started < TIMEOUT_S
    assert_keeps_secrets(str(raised.value), secure)


def test_a_certificate_from_another_authority_is_refused(connect, tmp_path):
    certificate, key = Authority(tmp_path, "stranger").issue(USER)
    with pytest.raises(SketchwoodError, match="wants a client certificate that it trusts"):
        Topics(connect("mutual", TLS_CERT=certificate, TLS_KEY=key))


def test_fausts_client_checks_the_host_name_too_unless_told_not_to(secure, connect):
    def shake_hands(connection):
        host, port = connection.broker.split(":")
        context = credentials_of(connection).context
        with socket.create_connection((host, port)) as plain:
            context.wrap_socket(plain, server_hostname=host).close()

    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        shake_hands(connect("misnamed"))
    trusting = connect("misnamed", TLS_VERIFY_HOST="false")
    shake_hands(trusting)
    assert Topics(trusting).find("any") is None


def test_a_worker_with_a_wrong_password_ends_with_one_message(secure, cluster):
    worker = start(cluster, secure.addresses["scram"], secure.variables("scram", SASL_PASSWORD="wrong"))
    assert worker.process.wait(60) == 1
    (line,) = worker.log.splitlines()
    assert "refused the login" in line


def documented_rights(name):
    """By the first name in each entry of the table."""
    page = Path(__file__).parents[3] / "docs" / "security.md"
    topics = {"inputs": [f"in-{name}", f"in-{name}-labels"], "outputs": [f"out-{name}"]}
    rights = {}
    for row in re.findall(r"^\|(.*)\|(.*)\| (Topic|Group|TransactionalId) \|(.*)\|$", page.read_text(), re.M):
        who, operations, kind, names = (cell.replace("`", "").strip() for cell in row)
        if who:
            entry = rights[who.split(",")[0]] = []
        operations, kind = (
            re.sub(r"(?<=[a-z])(?=[A-Z])", "_", words).upper() for words in (operations, kind)
        )
        for listed in names.replace("shop.", f"{name}.").split(", "):
            entry += [(op, kind, n) for op in operations.split(", ") for n in topics.get(listed, [listed])]
    return rights


def test_the_documented_acls_are_enough_for_each_role_and_command(secure, cluster, tmp_path):
    name, address, users = cluster.name, secure.addresses["scram"], {}
    for number, (who, rights) in enumerate(documented_rights(name).items()):
        secure.add_user(f"{name}-{number}")
        secure.allow(f"{name}-{number}", rights)
        users[who] = secure.variables("scram", SASL_USERNAME=f"{name}-{number}")
    unused, logs = set(users), []

    def run(who, *arguments, command=None):
        unused.discard(who)
        words = command or who.split()[1:]
        done = sketchwood(*words, *arguments, "--broker", address, env=os.environ | users[who])
        logs.append(done.stderr)
        return done.stdout

    cluster.define(WITH_MODEL)
    rows = tmp_path / "rows.jsonl"
    rows.write_text("\n".join(map(json.dumps, ROWS)))
    run("sketchwood send", cluster.file, f"visits={rows}", f"labels={rows}", "--partitions", 1)
    assert "spent" in run("sketchwood init", "--topic", f"in-{name}")
    # A gap in the offsets, which ingest must look up with no right to read the topic's settings.
    producer = Producer({"bootstrap.servers": cluster.broker, "transactional.id": name})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(f"in-{name}", b'{"spent": "much"}')
    producer.commit_transaction()
    workers = [
        start(cluster, address, users[role], "--role", role) for role in ("query", "aggregate", "ingest")
    ]
    unused -= {"query", "aggregate", "ingest"}
    assert cluster.until_covered(workers[0], "visits", len(ROWS) + 2) == len(ROWS)
    cluster.until(lambda: cluster.client(workers[0]).describe("buyer")["seen"] == len(ROWS))
    cluster.until(lambda: cluster.client(workers[0]).describe("buyer")["warnings"])
    status = json.loads(run("sketchwood status", cluster.file, "--json"))
    assert (status["dead_letters"], status["problems"]) == (1, [])
    assert [definition["rejected"] for definition in status["definitions"]] == [1, 1]
    assert None not in [place["offset"] for slot in status["slots"] for place in slot["partitions"]]
    assert [worker.stop() for worker in workers] == [0, 0, 0]
    answer = run("sketchwood query", cluster.file, "SELECT count(*) FROM visits", "--json")
    assert json.loads(answer)["rows"] == [[len(ROWS)]]
    assert "models.buyer: sent 1 " in run("sketchwood resend", cluster.file)
    assert "waiting: 1" in run("sketchwood dead-letters", cluster.file)

    with pytest.raises(AssertionError, match=r"(?i)error: cannot delete .*authorization failed"):
        run("sketchwood status", cluster.file, "--yes", command=["reset"])
    cluster.define(WITH_MODEL.replace('spent = "number"', 'spent = "text"'))
    assert "Sent 1 again" in run("sketchwood dead-letters --resend", cluster.file)
    assert "1 sent again" in run("sketchwood dead-letters --drop-resent", cluster.file)
    cluster.define(WITH_MODEL)
    run("sketchwood reset", cluster.file, "--yes")
    assert not [topic for topic in secure.admin.list_topics().topics if topic.startswith(name)]
    assert not unused
    assert "authoriz" not in "".join([*logs, *(worker.log for worker in workers)]).lower()


def test_check_names_each_right_that_is_missing_and_the_printed_ones_are_enough(secure, cluster):
    name, address = cluster.name, secure.addresses["scram"]
    cluster.define(WITH_MODEL)
    for topic in (f"in-{name}", f"in-{name}-labels"):
        cluster.produce(topic, ROWS, partitions=1)
    needs = json.loads(sketchwood("topics", cluster.file, "--partitions", 1, "--json").stdout)
    secure.add_user(name)
    variables = secure.variables("scram", SASL_USERNAME=name)

    def allow(acls):
        words = [(re.sub(r"(?<=.)(?=[A-Z])", "_", op), kind, each) for op, kind, each in acls]
        secure.allow(name, [(op.upper(), kind.upper(), each) for op, kind, each in words])

    def findings():
        arguments = ["check", cluster.file, "--broker", address, "--json"]
        done = sketchwood(*arguments, env=os.environ | variables, check=False)
        assert done.stdout, done.stderr
        return [line for lines in json.loads(done.stdout)["cluster"].values() for line in lines]

    def denied():
        return {found.groups() for line in findings() if (found := re.match(DENIAL, line))}

    acls = [tuple(acl.values()) for acl in needs["acls"]]
    assert denied() == set(acls)
    allow(
        first := [acl for acl in acls if acl[0] == "Describe"]
        + [acl for acl in acls if acl[0] == "Read"][::2]
    )
    assert denied() == set(acls) - set(first)
    allow(acls)
    assert f'cannot create topic "{name}.merge"' in "".join(findings())
    for topic in needs["topics"]:
        cluster.topics.ensure(**topic)
    assert findings() == []
    worker = start(cluster, address, variables)
    assert cluster.until_covered(worker, "visits", len(ROWS)) == len(ROWS)
    assert "authoriz" not in worker.log.lower()


def test_a_worker_that_may_not_join_its_group_ends_with_one_message(secure, cluster):
    cluster.produce(f"in-{cluster.name}", ROWS, partitions=1)
    secure.add_user(cluster.name)
    secure.allow(cluster.name, [("ALL", "TOPIC", "in-*"), ("ALL", "TOPIC", f"{cluster.name}*")])
    variables = secure.variables("scram", SASL_USERNAME=cluster.name)
    worker = start(cluster, secure.addresses["scram"], variables, "--role", "ingest")
    assert re.search(f'group "{cluster.name}.ingest".*GroupAuthorizationFailed', worker.failure())

import gzip
import json
import os
import subprocess
import tomllib
from itertools import islice

import duckdb
import pytest

from sketchwood.schemas.errors import SketchwoodError
from tests.support.broker import kafka_jars
from tests.support.commands import invoke
from tests.support.data import RETAIL_DATA, data_file
from tests.support.registry import mock_registry

FORMATS = {"json": "gzip", "msgpack": "snappy", "avro": "lz4", "protobuf": "zstd"}  # each with a compression
RETAIL = """
[streams.{format}]
topic = "{{name}}.{format}"
format = "{format}"
time = "InvoiceDate"
fields = {{ Country = "text", CustomerID = "integer", UnitPrice = "number", Quantity = "integer" }}
[[streams.{format}.rollups]]
by = ["Country"]
every = "1d"
quantiles = ["UnitPrice", "Quantity", "CustomerID"]
"""
SQL = """SELECT Country, count(*), count(CustomerID), sum(Quantity), min(UnitPrice), max(UnitPrice) FROM {}
WHERE InvoiceDate >= '2010-12-02' GROUP BY Country ORDER BY Country"""
PLAIN = 'name = "{name}"\n[streams.s]\ntopic = "{name}.s"\nfields = { user = "text" }'
FROM_KEY = PLAIN.replace("{ user", '{ id = "text", user') + '\npaths = { %s = "$key" }'
JAVA = """
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;

class Partitions {
    public static void main(String[] words) {
        for (int at = 1; at < words.length; at++) {
            byte[] key = java.util.HexFormat.of().parseHex(words[at]);
            System.out.println(BuiltInPartitioner.partitionForKey(key, Integer.parseInt(words[0])));
        }
    }
}
"""


@pytest.mark.parametrize("data", RETAIL_DATA)
def test_every_format_gives_the_same_exact_figures_after_a_registry_outage(
    cluster, tmp_path, monkeypatch, data
):
    path, most = tmp_path / "retail.csv", int(os.environ.get("RETAIL_ROWS", 30_000))
    with gzip.open(data_file(data, tmp_path), "rb") as whole:
        path.write_bytes(b"".join(islice(whole, most + 1)))
    rows = len(duckdb.read_csv(str(path)))
    cluster.define('name = "{name}"' + "".join(RETAIL.format(format=format) for format in FORMATS))
    with mock_registry() as registry:
        monkeypatch.setenv("SKETCHWOOD_REGISTRY_URL", registry.url)
        for format, compression in FORMATS.items():
            options = ("--broker", cluster.broker, "--partitions", 2, "--compression", compression)
            invoke("send", cluster.file, f"{format}={path}", *options)
            draft = invoke("init", "--topic", f"{cluster.name}.{format}", "--broker", cluster.broker).stdout
            [stream] = tomllib.loads(draft)["streams"].values()
            assert (stream["format"], stream["time"], len(stream["fields"])) == (format, "InvoiceDate", 4)
        invoke("check", cluster.file, "--broker", cluster.broker)

        registry.failing_with = 503
        worker = cluster.start()
        cluster.until(lambda: "schema registry" in worker.log)
        assert cluster.until_covered(worker, "json", rows) == rows, "other topics go on"
        registry.failing_with = None
        expected = duckdb.sql(SQL.format(f"'{path}'")).fetchall()
        for format in FORMATS:
            assert cluster.until_covered(worker, format, rows) == rows
            assert list(map(tuple, cluster.client(worker).query(SQL.format(format)).rows)) == expected
    assert not cluster.consume(f"{cluster.name}.dead-letters")


@pytest.fixture(scope="module")
def partition_in_java(can_start_brokers, tmp_path_factory):
    """What Kafka's own producer does with a key, by the number of partitions."""
    source = tmp_path_factory.mktemp("java") / "Partitions.java"
    source.write_text(JAVA)

    def ask(keys, count):
        command = ["java", "-cp", kafka_jars(), source, str(count), *(key.hex() for key in keys)]
        return list(map(int, subprocess.run(command, capture_output=True, check=True).stdout.split()))

    return ask


def send_users(cluster, tmp_path, pipeline, *options):
    cluster.define(pipeline)
    rows = "".join(f"{'é' * (n % 20 // 4)}u{n % 20},{n}\n" for n in range(100))
    (tmp_path / "a.csv").write_text(f"user,id\n{rows}" + ",0\n" * 7)
    invoke("send", cluster.file, tmp_path / "a.csv", "--broker", cluster.broker, "--partitions", 7, *options)
    return cluster.consume(f"{cluster.name}.s")


@pytest.mark.parametrize(
    ("pipeline", "options"), [(PLAIN, ["--key", "user"]), (FROM_KEY % "user", [])], ids=["option", "path"]
)
def test_keys_go_where_javas_producer_puts_them(cluster, tmp_path, partition_in_java, pipeline, options):
    records = send_users(cluster, tmp_path, pipeline, *options)
    keyed = [record for record in records if record.key()]
    assert len(keyed) == 100
    assert [each.partition() for each in keyed] == partition_in_java([each.key() for each in keyed], 7)
    assert sorted(record.partition() for record in records if not record.key()) == list(range(7))


def test_a_key_that_is_not_the_records_own_still_keeps_its_rows_together(cluster, tmp_path):
    pipeline = FROM_KEY % "id"
    records = send_users(cluster, tmp_path, pipeline, "--key", "user")
    places = {(json.loads(record.value())["user"], record.partition()) for record in records}
    assert sum(user is not None for user, _ in places) == 20


def test_a_record_that_the_broker_refuses_is_an_error(cluster, tmp_path):
    cluster.define(PLAIN)
    cluster.topics.ensure(f"{cluster.name}.s", 1, {"max.message.bytes": "1000"})
    (tmp_path / "a.csv").write_text(f"user\n{os.urandom(5000).hex()}\n")
    with pytest.raises(SketchwoodError, match=r"1 records were not delivered, and 0 were.*too large"):
        invoke("send", cluster.file, tmp_path / "a.csv", "--broker", cluster.broker)

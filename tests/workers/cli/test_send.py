import gzip
import os
import tomllib
from itertools import islice

import duckdb
import pytest

from sketchwood.schemas.errors import SketchwoodError
from tests.support.commands import invoke
from tests.support.data import shared_file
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


def test_every_format_gives_the_same_exact_figures_after_a_registry_outage(cluster, tmp_path, monkeypatch):
    path, rows = tmp_path / "retail.csv", int(os.environ.get("RETAIL_ROWS", 30_000))
    with gzip.open(shared_file("retail.csv.gz"), "rb") as whole:
        path.write_bytes(b"".join(islice(whole, rows + 1)))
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


def test_a_key_keeps_its_rows_on_one_partition(cluster, tmp_path):
    cluster.define(PLAIN)
    (tmp_path / "a.csv").write_text("user\n" + "".join(f"u{n % 10}\n" for n in range(100)))
    invoke(
        "send",
        cluster.file,
        tmp_path / "a.csv",
        "--broker",
        cluster.broker,
        "--partitions",
        3,
        "--key",
        "user",
    )
    records = cluster.consume(f"{cluster.name}.s")
    assert len(records) == 100
    assert len({(record.key(), record.partition()) for record in records}) == 10
    assert {record.partition() for record in records} == {0, 1, 2}


def test_a_record_that_the_broker_refuses_is_an_error(cluster, tmp_path):
    cluster.define(PLAIN)
    cluster.topics.ensure(f"{cluster.name}.s", 1, {"max.message.bytes": "1000"})
    (tmp_path / "a.csv").write_text(f"user\n{os.urandom(5000).hex()}\n")
    with pytest.raises(SketchwoodError, match=r"1 records were not delivered, and 0 were.*too large"):
        invoke("send", cluster.file, tmp_path / "a.csv", "--broker", cluster.broker)

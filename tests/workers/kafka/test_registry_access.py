"""Registries with contexts, TLS, tokens and older ways."""

import json
import ssl

import pytest

from sketchwood.workers.input.records import Decoder
from sketchwood.workers.input.records.registry import Registry, RegistryUnavailableError
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.registry import registry_of
from tests.support.certificates import Authority
from tests.support.records import decode, record, stream_of
from tests.support.registry import mock_registry
from tests.support.workers import sketchwood

AVRO = stream_of({"a": "integer", "b": "integer"}, format="avro")
ONE_THEN_TWO = b"\0\0\0\0\1" + b"\2\4"


def schema(*names):
    fields = [{"name": name, "type": "long"} for name in names]
    return {"schema": json.dumps({"type": "record", "name": "Pair", "fields": fields})}


def test_an_id_is_looked_up_in_the_context_of_its_topics_subject():
    with mock_registry() as server, mock_registry() as context:
        server.schemas, server.contexts = [schema("a", "b")], {f"{AVRO.topic}-value": context}
        assert decode(AVRO, [ONE_THEN_TWO], Registry(server.url)).batch.columns.to_pylist() == [
            {"a": 1, "b": 2}
        ]
        context.schemas = [schema("b", "a")]
        assert decode(AVRO, [ONE_THEN_TWO], Registry(server.url)).batch.columns.to_pylist() == [
            {"a": 2, "b": 1}
        ]


def test_an_unknown_id_is_asked_for_again_only_after_a_while(monkeypatch):
    clock = [1000.0]
    monkeypatch.setattr("sketchwood.workers.input.records.registry.monotonic", lambda: clock[0])
    with mock_registry() as server:
        decoder = Decoder(AVRO, Registry(server.url))
        assert all(decoder.decode([record(ONE_THEN_TWO)]).rejected for _ in range(20))
        assert server.requests == 2  # with the subject, and without
        server.schemas, clock[0] = [schema("a", "b")], 1011
        assert len(decoder.decode([record(ONE_THEN_TWO)]).batch) == 1


def test_protobuf_schemas_that_come_as_text_hold_the_records_up_and_reject_none():
    with mock_registry() as server:
        server.schemas = [
            {"schemaType": "PROTOBUF", "schema": 'syntax = "proto3"; message P { int64 a = 1; }'}
        ]
        with pytest.raises(RegistryUnavailableError, match="format=serialized"):
            decode(
                stream_of({"a": "integer"}, format="protobuf"), [b"\0\0\0\0\1\0\x08\1"], Registry(server.url)
            )


def test_a_registry_may_want_its_own_authority_a_certificate_and_a_token(tmp_path, monkeypatch):
    authority = Authority(tmp_path, "authority")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority.file)
    tls.load_cert_chain(*authority.issue("registry"))
    tls.verify_mode = ssl.CERT_REQUIRED
    certificate, key = authority.issue("worker", password="hush")
    steps = [
        {"CA": authority.file},
        {"CERT": certificate, "KEY": key, "KEY_PASSWORD": "hush"},
        {"TOKEN": "t0k"},
    ]
    with mock_registry(tls) as server:
        server.schemas, server.token = [schema("a", "b")], "t0k"
        monkeypatch.setenv("SKETCHWOOD_REGISTRY_URL", server.url)

        def read():
            return decode(AVRO, [ONE_THEN_TWO], registry_of(Connection.from_environment("127.0.0.1:1")))

        for variables in steps:
            with pytest.raises(RegistryUnavailableError):
                read()
            for name, value in variables.items():
                monkeypatch.setenv(f"SKETCHWOOD_REGISTRY_{name}", str(value))
        assert len(read().batch) == 1


def test_check_tries_the_registry_though_the_topic_is_empty(cluster, monkeypatch):
    stream = 'topic = "{name}"\nformat = "avro"\nfields = { a = "integer" }'
    cluster.define(f'name = "{{name}}"\n[streams.pairs]\n{stream}\n[[streams.pairs.rollups]]')
    cluster.topics.ensure(cluster.name, 1)
    with mock_registry() as server:
        server.token = "t0k"
        monkeypatch.setenv("SKETCHWOOD_REGISTRY_URL", server.url)
        done = sketchwood("check", cluster.file, "--broker", cluster.broker, check=False)
    assert done.returncode == 1
    assert "from the schema registry" in done.stdout

import socket
import threading
from contextlib import closing

import pymysql
import pytest
from pymysql.constants import COMMAND

from sketchwood.workers.client.direct import Direct
from sketchwood.workers.web.certificate import Certificate
from tests.support.certificates import Authority
from tests.support.mysql import SHOP, TOKEN
from tests.support.ports import free_port

COUNT = "SELECT count(*) FROM visits"


def count(port, **settings):
    with closing(pymysql.connect(host="127.0.0.1", port=port, user="ann", **settings)) as connection:
        connection.query(COUNT)
        return connection._result.rows[0][0]


def test_the_token_is_the_password_and_loopback_needs_none_without_one(serve):
    guarded = serve().port
    assert count(guarded, password=TOKEN) == count(serve(token=None).port, password="any") == 30_000
    for password in ("", TOKEN + "x"):
        with pytest.raises(pymysql.OperationalError, match="Access denied"):
            count(guarded, password=password)
    with pytest.raises(pymysql.OperationalError, match='does not run a pipeline "other"'):
        count(guarded, password=TOKEN, database="other")


def test_a_client_that_ignores_its_refusal_gets_no_answer(worker, monkeypatch):
    log_in = pymysql.Connection._request_authentication

    def regardless(connection):
        with pytest.raises(pymysql.OperationalError, match="Access denied"):
            log_in(connection)

    monkeypatch.setattr(pymysql.Connection, "_request_authentication", regardless)
    with pytest.raises(pymysql.OperationalError, match=r"Lost connection|gone away"):
        count(worker.port, password="wrong")


def test_with_a_certificate_it_answers_only_over_tls(serve, tmp_path):
    authority = Authority(tmp_path, "authority")
    port = serve(certificate=Certificate(*authority.issue("worker"), None)).port
    for _ in range(20):  # TLS's first bytes may or may not come with the request for it
        assert count(port, password=TOKEN, ssl_ca=str(authority.file), ssl_verify_cert=True) == 30_000
    with pytest.raises(pymysql.OperationalError, match="only over TLS"):
        count(port, password=TOKEN, ssl_disabled=True)


def test_a_large_packet_is_refused_before_it_is_read(worker):
    with socket.create_connection(("127.0.0.1", worker.port), timeout=60) as raw:
        raw.recv(1000)
        raw.sendall(b"\xff\xff\xff\1")
        assert b"may have 256 KiB" in raw.recv(1000)


def test_a_query_is_stopped_when_its_client_leaves(cursor, monkeypatch):
    started, stopped = threading.Event(), threading.Event()
    monkeypatch.setattr(
        Direct, "query", lambda *given: started.set() or (given[-1].wait(20) and stopped.set())
    )
    cursor.connection._execute_command(COMMAND.COM_QUERY, COUNT)
    assert started.wait(60)
    cursor.connection._force_close()
    assert stopped.wait(15)


def test_a_worker_answers_on_loopback_and_refuses_another_address_with_no_token(cluster):
    cluster.define(
        SHOP.replace('"shop"', '"{name}"').replace("[streams.visits]", '[streams.visits]\ntopic = "{name}"')
    )
    cluster.produce(cluster.name, [{"site": "Apps"}] * 5, partitions=1)
    worker = cluster.start("--mysql", f"127.0.0.1:{(port := free_port())}")
    cluster.until_covered(worker, "visits", 5)
    with closing(pymysql.connect(host="127.0.0.1", port=port)):
        assert count(port) == 5
        assert worker.stop() == 0
    assert "Traceback" not in worker.log
    assert "Set SKETCHWOOD_TOKEN" in cluster.start("--mysql", f"0.0.0.0:{port}").failure()

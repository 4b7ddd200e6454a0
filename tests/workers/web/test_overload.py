"""Many clients, slow clients and clients that leave. A heavy query here spins until it is told to end."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from queue import Queue

import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.client.direct import Direct
from sketchwood.workers.web import app, connections, query_queue
from sketchwood.workers.web.connections import MOST_CONNECTIONS
from sketchwood.workers.web.lanes import WAITING
from tests.support.web import call, served

COUNT, HEAVY = {"sql": "SELECT count(*) FROM visits"}, {"sql": "heavy"}


class Heavy:
    def __init__(self):
        self.may_finish, self.started, self.stopped = threading.Event(), Queue(), Queue()

    def run(self, stop):
        self.started.put(None)
        while not self.may_finish.is_set():
            if stop.is_set():
                self.stopped.put(None)
                raise SketchwoodError("stopped")
        return {"done": True}


@pytest.fixture
def heavy(monkeypatch, worker):
    worker.jobs = ["ingest"]
    heavy, query = Heavy(), Direct.query

    def either(self, sql, parameters, stop=None):
        return heavy.run(stop) if sql == "heavy" else query(self, sql, parameters, stop)

    monkeypatch.setattr(Direct, "query", either)
    yield heavy
    heavy.may_finish.set()


def connect(url, data=b""):
    host, port = url.removeprefix("http://").split(":")
    connection = socket.create_connection((host, int(port)), timeout=60)
    connection.sendall(data)
    return connection


def request(body, length=None):
    data = json.dumps(body).encode()
    return b"POST /query HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (
        length or len(data),
        data,
    )


def test_heavy_queries_past_the_limit_are_refused_while_all_else_goes_on(heavy, url, client):
    client.query(COUNT["sql"])  # its first run loads kernels, and so is heavy too
    with ThreadPoolExecutor(2 * WAITING) as pool:
        calls = [pool.submit(call, url, "/query", HEAVY) for _ in range(2 * WAITING)]
        try:
            refused = next(as_completed(calls)).result()
            count = call(url, "/query", COUNT)
            others = [call(url, "/models/buyer/predict", {"items": 1}), call(url, "/metrics")]
        finally:
            heavy.may_finish.set()
    assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
    assert count.json["rows"] == [[40_000]]
    assert [reply.status for reply in others] == [200] * 2
    assert {each.result().status for each in calls} == {200, 429}


def test_a_query_is_stopped_when_its_client_leaves(heavy, url):
    with connect(url, request(HEAVY)):
        heavy.started.get(timeout=60)
    heavy.stopped.get(timeout=query_queue.DEADLINE_S / 2)
    heavy.may_finish.set()
    assert call(url, "/query", HEAVY).json == {"done": True}


def test_a_deadline_counts_the_wait(heavy, url, monkeypatch):
    with connect(url, request(HEAVY)):
        heavy.started.get(timeout=60)
        monkeypatch.setattr(query_queue, "DEADLINE_S", 1)
        late = call(url, "/query", HEAVY)
    assert (late.status, late.json["error"]) == (
        400,
        "the query was stopped after 1 s, its wait included. Ask for less, or later.",
    )


@pytest.mark.parametrize("sent", [b"", b"POST /query HT", request(COUNT, length=10**6)])
def test_idle_and_slow_clients_make_way_for_others(url, sent):
    with ExitStack() as stack:
        first, *_ = [stack.enter_context(connect(url, sent)) for _ in range(MOST_CONNECTIONS + 50)]
        assert call(url, "/query", COUNT).json["rows"] == [[40_000]]
        with pytest.raises(ConnectionError):
            first.recv(1) or first.sendall(bytes(10**7))


def test_a_connection_that_sends_nothing_is_closed(worker, monkeypatch):
    monkeypatch.setattr(app, "IDLE_S", 0.2)
    monkeypatch.setattr(connections, "_SWEEP_EVERY_S", 0.1)
    with served(worker) as url, connect(url) as idle:
        assert idle.recv(1) == b""

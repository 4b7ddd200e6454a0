import logging
import socket

import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.client import Client
from sketchwood.workers.client.token import bearer_token
from sketchwood.workers.web import server
from sketchwood.workers.web.access import Access
from sketchwood.workers.web.app import build_api
from tests.support.web import call, served

TOKEN = "a-secret-of-this-test"
COUNT = {"sql": "SELECT count(*) FROM visits"}


@pytest.fixture
def bound(monkeypatch):
    """The addresses that would have been listened on."""
    addresses = []
    monkeypatch.setattr(socket, "create_server", lambda address, **_: addresses.append(address[:2]))
    return addresses


def test_the_default_address_is_loopback_even_with_a_token(bound):
    server.listen(None, Access(TOKEN))
    assert bound == [("127.0.0.1", 6066)]


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "0"])
def test_any_other_address_needs_a_token_or_the_opt_out(bound, host):
    with pytest.raises(SketchwoodError, match=r"SKETCHWOOD_TOKEN.*--allow-anonymous"):
        server.listen(f"{host}:80", Access())
    assert bound == []
    for access in (Access(TOKEN), Access(allow_anonymous=True)):
        server.listen(f"{host}:80", access)
    assert len(bound) == 2


@pytest.mark.parametrize("address", ["6066", ":6066", "localhost", "localhost:70000"])
def test_half_an_address_is_refused(bound, address):
    with pytest.raises(SketchwoodError, match="HOST:PORT"):
        server.listen(address, Access(TOKEN))


def test_only_probes_and_the_pages_own_files_are_open(worker):
    routes = build_api(worker, Access()).router.routes()
    requests = {(route.method, route.resource.canonical) for route in routes if route.method != "HEAD"}
    with served(worker, token=TOKEN) as url:
        statuses = {
            path: call(
                url, path.format(name="buyer", file="main.js"), b"" if method == "POST" else None
            ).status
            for method, path in requests
        }
    opened = {path for path, status in statuses.items() if status != 401}
    assert opened == {"/healthz", "/readyz", "/", "/static/{file}", "/openapi.yaml"}
    assert {statuses[path] for path in opened} == {200}


@pytest.mark.parametrize(
    "offered", ["", "Bearer", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", "Bearer é", TOKEN]
)
def test_another_token_is_refused_and_not_quoted(worker, offered):
    with served(worker, token=TOKEN) as url:
        reply = call(url, "/query", COUNT, Authorization=offered)
    assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert TOKEN[:-1] not in reply.body.decode()


def test_the_client_sends_the_token_of_its_environment_or_its_own(worker, monkeypatch, tmp_path):
    with served(worker, token=TOKEN) as url:
        with pytest.raises(SketchwoodError, match="needs a token"):
            Client(worker.pipeline, url=url).query(**COUNT)
        assert Client(worker.pipeline, url=url, token=TOKEN).query(**COUNT).rows == [[40_000]]
        (tmp_path / "token").write_text(f"{TOKEN}\n")
        monkeypatch.setenv("SKETCHWOOD_TOKEN_FILE", str(tmp_path / "token"))
        assert Client(worker.pipeline, url=url).model("buyer").version == 40_000


def test_a_token_that_no_header_can_hold_is_refused_and_not_quoted():
    with pytest.raises(SketchwoodError) as refusal:
        bearer_token(f"{TOKEN}\nmore")
    assert TOKEN not in str(refusal.value) + repr(Access(TOKEN))


def test_a_malformed_header_does_not_put_the_token_in_the_log(worker, caplog):
    caplog.set_level(logging.DEBUG)
    with served(worker, token=TOKEN) as url:
        assert call(url, "/status").status == 401
        assert call(url, "/status", Authorization=f"Bearer {TOKEN}\0").status == 400
    assert TOKEN not in caplog.text


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.invalid"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "rebound.invalid:6066", "Origin": "http://rebound.invalid:6066"},
        {"Host": "localhost.rebound.invalid"},
        {"Host": "127.0.0.1.rebound.invalid"},
    ],
)
def test_with_no_token_pages_of_other_sites_are_refused(url, headers):
    assert call(url, "/query", COUNT, **headers).status == call(url, "/status", **headers).status == 403
    assert call(url, "/readyz", **headers).status == 200


@pytest.mark.parametrize("host", ["localhost:9", "127.0.0.1:9", "[::1]:9"])
def test_the_workers_own_page_is_answered_through_any_tunnel(url, host):
    reply = call(url, "/query", COUNT, Host=host, Origin=f"http://{host}")
    assert (reply.status, reply.headers["Cross-Origin-Resource-Policy"]) == (200, "same-origin")


def test_the_opt_out_allows_any_name_but_no_other_origin(worker):
    with served(worker, allow_anonymous=True) as url:
        assert call(url, "/status", Host="shop.invalid").status == 200
        assert call(url, "/status", Host="shop.invalid", Origin="http://other.invalid").status == 403


def test_no_file_outside_the_page_is_served(url):
    assert {call(url, f"/static/{name}").status for name in ("..%2Fpage.py", "../page.py", "%2E%2E")} == {404}

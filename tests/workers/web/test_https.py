import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.client import Client
from sketchwood.workers.web.certificate import Certificate
from tests.support.certificates import Authority
from tests.support.web import served

COUNT = "SELECT count(*) FROM visits"


def certificate_of(monkeypatch, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(f"SKETCHWOOD_HTTPS_{name}", str(value))
    return Certificate.from_environment()


def test_a_worker_answers_in_tls_alone_and_takes_up_a_renewed_certificate(worker, tmp_path, monkeypatch):
    first, second = Authority(tmp_path, "first"), Authority(tmp_path, "second")
    file, key = first.issue("worker", password="hush")

    def ask(url, trusting):
        monkeypatch.setenv("SKETCHWOOD_URL_CA", str(trusting.file))
        return Client(url=url, token="secret").query(COUNT).rows[0][0]

    certificate = certificate_of(monkeypatch, CERT=file, KEY=key, KEY_PASSWORD="hush")
    with served(worker, certificate, token="secret") as url:
        assert ask(url, first) == 40_000
        with pytest.raises(SketchwoodError, match="cannot reach"):
            ask(url.replace("https", "http"), first)
        with pytest.raises(SketchwoodError, match=r"not trusted.*SKETCHWOOD_URL_CA"):
            ask(url, second)
        key.write_text("half written")
        assert ask(url, first) == 40_000
        second.issue("worker", password="hush")
        assert ask(url, second) == 40_000


def test_a_certificate_that_cannot_be_used_is_refused_at_the_start(tmp_path, monkeypatch):
    authority = Authority(tmp_path, "authority")
    (file, _), (_, key) = authority.issue("one"), authority.issue("other")
    with pytest.raises(SketchwoodError, match="HTTPS_KEY needs SKETCHWOOD_HTTPS_CERT"):
        certificate_of(monkeypatch, KEY=key)
    with pytest.raises(SketchwoodError, match="the key is not that certificate's"):
        certificate_of(monkeypatch, CERT=file)

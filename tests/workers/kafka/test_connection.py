"""The variables that set a connection up, and the OAuth grant. No broker is needed."""

import logging
import traceback
from contextlib import closing

import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.faust.credentials import credentials_of
from sketchwood.workers.kafka.security import oauth, tokens
from tests.support.certificates import Authority
from tests.support.token_endpoint import TokenEndpoint

SECRET = "hush-hush"
LOGIN = {"SASL_MECHANISM": "plain", "SASL_USERNAME": "shop", "SASL_PASSWORD": SECRET}
GRANT = {"OAUTH_TOKEN_URL": "https://127.0.0.1/t", "OAUTH_CLIENT_ID": "shop", "OAUTH_CLIENT_SECRET": SECRET}


@pytest.fixture
def read(monkeypatch):
    def read(broker="127.0.0.1:9092", **variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"SKETCHWOOD_{name}", str(value))
        return Connection.from_environment(broker)

    return read


@pytest.fixture
def provider():
    with closing(TokenEndpoint(SECRET)) as endpoint:
        yield endpoint


def test_empty_variables_leave_the_connection_plain(read):
    connection = read(TLS="", TLS_CA="", SASL_MECHANISM="", SASL_PASSWORD="", OAUTH_TOKEN_URL="")
    assert (connection.tls, connection.login) == (None, None)
    assert credentials_of(connection) is None


@pytest.mark.parametrize("login", [LOGIN, GRANT])
def test_a_login_goes_over_tls_unless_that_is_turned_off(read, login):
    credentials = credentials_of(read(**login))
    assert credentials.protocol.value == "SASL_SSL"
    assert credentials.ssl_context.check_hostname
    assert credentials_of(read(TLS="false")).protocol.value == "SASL_PLAINTEXT"


@pytest.mark.parametrize("saved", [b"%s", b"%s\n", b"\xef\xbb\xbf%s\r\n"])
def test_a_secret_can_come_from_a_file_as_editors_save_it(read, tmp_path, saved):
    (file := tmp_path / "secret").write_bytes(saved % b" two words ")
    assert read(**LOGIN | {"SASL_PASSWORD": "", "SASL_PASSWORD_FILE": file}).login.password == " two words "


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"TLS": "ture"}, "SKETCHWOOD_TLS must be true or false"),
        ({"TLS_VERIFY_HOSTS": "false"}, 'Did you mean "SKETCHWOOD_TLS_VERIFY_HOST"'),
        ({"SASL_PASWORD": SECRET}, 'Did you mean "SKETCHWOOD_SASL_PASSWORD"'),
        ({"TLS": "false", "TLS_CA": "ca.pem"}, "SKETCHWOOD_TLS_CA is set, but"),
        ({"TLS_CA": "absent.pem"}, "SKETCHWOOD_TLS_CA names: No such file"),
        ({"TLS_CA": __file__}, "holds no PEM certificate"),
        ({"TLS_KEY": SECRET}, "needs SKETCHWOOD_TLS_CERT"),
        ({"TLS_CERT": __file__, "TLS_KEY": SECRET}, "cannot use the files"),
        (LOGIN | {"SASL_MECHANISM": ""}, "one of PLAIN, SCRAM-SHA-256"),
        (LOGIN | {"SASL_MECHANISM": SECRET}, "one of PLAIN, SCRAM-SHA-256"),
        (LOGIN | {"SASL_PASSWORD": ""}, "PLAIN needs SKETCHWOOD_SASL_PASSWORD"),
        (LOGIN | {"SASL_PASSWORD_FILE": "secret"}, "not both"),
        (LOGIN | {"SASL_PASSWORD": "", "SASL_PASSWORD_FILE": SECRET}, "cannot read the file"),
        (LOGIN | GRANT, "a login by PLAIN does not use it"),
        (GRANT | {"SASL_PASSWORD": SECRET}, "a login by OAUTHBEARER does not use it"),
        (GRANT | {"OAUTH_CLIENT_ID": ""}, "needs SKETCHWOOD_OAUTH_CLIENT_ID"),
        (GRANT | {"OAUTH_TOKEN_URL": "http://provider.invalid/t"}, "must be an https:// URL"),
        (GRANT | {"OAUTH_TOKEN_URL": f"https://shop:{SECRET}@127.0.0.1/t"}, "no user or password"),
        (GRANT | {"OAUTH_TOKEN_URL": "https://127.0.0.1:port/t"}, "must be an https:// URL"),
        (GRANT | {"OAUTH_EXTENSIONS": SECRET}, "name=value"),
        ({"CLIENT_SETTINGS": "acks=1"}, 'cannot set "acks": exact counts'),
        ({"CLIENT_SETTINGS": "topic.request.required.acks=0"}, "exact counts"),
        ({"CLIENT_SETTINGS": "isolation.level=read_uncommitted"}, "exact counts"),
        ({"CLIENT_SETTINGS": f"sasl.password={SECRET}"}, "only one of the two clients"),
        ({"CLIENT_SETTINGS": "metadata.max.age=5"}, 'No such configuration property: "metadata.max.age"'),
        ({"CLIENT_SETTINGS": "socket.keepalive.enable=perhaps"}, "Expected bool"),
        ({"CLIENT_SETTINGS": SECRET}, "as name=value"),
        ({"REGISTRY_TOKEN": SECRET, "REGISTRY_AUTH": SECRET}, "not both"),
        ({"REGISTRY_TOKEN": f"{SECRET}\nmore"}, "no header can hold"),
        ({"REGISTRY_TOKNE": SECRET}, 'Did you mean "SKETCHWOOD_REGISTRY_TOKEN"'),
        ({"REGISTRY_CA": "absent.pem"}, "SKETCHWOOD_REGISTRY_CA names: No such file"),
        ({"broker": f"shop:{SECRET}@127.0.0.1:9092"}, "holds no user or password"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is(read, variables, message):
    with pytest.raises(SketchwoodError, match=message) as raised:
        read(**variables)
    assert SECRET not in str(raised.value)


def test_a_key_that_cannot_be_used_says_why(read, tmp_path):
    authority = Authority(tmp_path, "authority")
    certificate, key = authority.issue("client", password=SECRET)
    for password in ("", "wrong"):
        with pytest.raises(SketchwoodError, match="SKETCHWOOD_TLS_KEY_PASSWORD does not open the key"):
            read(TLS_CERT=certificate, TLS_KEY=key, TLS_KEY_PASSWORD=password)
    with pytest.raises(SketchwoodError, match="the key is not that certificate's"):
        read(TLS_KEY=authority.issue("other")[1])


@pytest.mark.parametrize("login", [LOGIN, GRANT])
def test_no_repr_shows_a_secret(read, tmp_path, login):
    certificate, key = Authority(tmp_path, "authority").issue("client", password=SECRET)
    registry = {"REGISTRY_URL": f"https://shop:{SECRET}@127.0.0.1", "REGISTRY_AUTH": f"shop:{SECRET}"}
    connection = read(TLS_CERT=certificate, TLS_KEY=key, TLS_KEY_PASSWORD=SECRET, **login, **registry)
    shown = repr([connection, credentials_of(connection)])
    assert "shop" in shown
    assert SECRET not in shown


def test_a_token_is_shared_then_renewed_and_outlasts_its_provider_until_it_expires(provider, monkeypatch):
    login = oauth.OAuth(provider.url, "shop", SECRET, scope="read write", audience="kafka")

    def token_at(share_of_life):
        monkeypatch.setattr(tokens, "now", lambda: share_of_life * provider.lifetime_s)
        return login.token().value

    assert [token_at(0), token_at(0.49)] == provider.issued * 2
    assert provider.forms == [
        {"grant_type": "client_credentials", "scope": "read write", "audience": "kafka"}
    ]
    assert token_at(0.5) == provider.issued[1]
    provider.forced_reply = 503, {}
    assert token_at(1.49) == provider.issued[1]
    with pytest.raises(SketchwoodError, match="it answered 503"):
        token_at(1.5)


@pytest.mark.parametrize(
    "reply",
    [
        "<html>",
        {"token": SECRET},
        {"error": SECRET},
        {"access_token": "x", "expires_in": [SECRET]},
        {"access_token": f"{SECRET}\x01"},
        {"access_token": "x" * 2**21},
    ],
)
def test_an_answer_that_is_no_token_is_refused_unseen(provider, reply):
    provider.forced_reply = 200, reply
    with pytest.raises(SketchwoodError, match=r"from 127.0.0.1:\d+: its answer is not a token.$"):
        oauth.OAuth(provider.url, "shop", SECRET).token()


def test_a_lifetime_may_be_text_or_absent(provider, monkeypatch):
    monkeypatch.setattr(tokens, "now", lambda: 1000)
    for extra, lifetime in (({"expires_in": "60"}, 60), ({}, 300)):
        provider.forced_reply = 200, {"access_token": "opaque"} | extra
        token = oauth.OAuth(provider.url, "shop", SECRET).token()
        assert token.expires_at == 1000 + lifetime


@pytest.mark.parametrize("status", [302, 307])
def test_the_secret_does_not_follow_a_redirect(provider, status):
    with closing(TokenEndpoint(SECRET)) as other:
        provider.forced_reply, provider.location = (status, {}), other.url
        with pytest.raises(SketchwoodError, match=f"it answered {status}"):
            oauth.OAuth(provider.url, "shop", SECRET).token()
        assert other.forms == []


def test_plain_http_goes_through_no_proxy(provider, monkeypatch):
    with closing(TokenEndpoint(SECRET)) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/token"))
        monkeypatch.setenv("no_proxy", "")
        assert [oauth.OAuth(provider.url, "shop", SECRET).token().value] == provider.issued
        assert (provider.forms, proxy.forms) == ([{"grant_type": "client_credentials"}], [])


def test_a_refusal_that_echoes_the_secret_shows_it_in_no_log_or_traceback(provider, caplog):
    provider.secret = "another"
    with caplog.at_level(logging.INFO), pytest.raises(SketchwoodError, match="invalid_client") as raised:
        oauth.OAuth(f"{provider.url}?key={SECRET}", "shop", SECRET).token()
    assert SECRET not in caplog.text + "".join(traceback.format_exception(raised.value))


def test_a_provider_that_is_down_is_named(provider):
    provider.close()
    with pytest.raises(SketchwoodError, match=r"from 127.0.0.1:\d+: .*Connection refused"):
        oauth.OAuth(provider.url, "shop", SECRET).token()

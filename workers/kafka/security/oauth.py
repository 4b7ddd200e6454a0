"""OAuth's client-credentials grant. All the clients of a process share one token."""

import logging
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from time import time as now
from typing import Annotated, Any, NamedTuple, Self
from urllib.parse import urlsplit

import msgspec

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.kafka.security.environment import PREFIX, required, secret, setting
from sketchwood.workers.kafka.security.tls import trusting

log = logging.getLogger(__name__)
logging.getLogger("httpx2").setLevel(
    logging.WARNING
)  # below that it logs whole URLs, with any secret in them

MECHANISM = "OAUTHBEARER"
VARIABLES = (
    *("TOKEN_URL", "CLIENT_ID", "CLIENT_SECRET", "CLIENT_SECRET_FILE"),
    *("SCOPE", "AUDIENCE", "EXTENSIONS", "CA"),
)

_TIMEOUT_S = 5
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# RFC 6749, 5.2. Nothing else of a refusal is shown, because a server may echo what it was sent.
_REFUSAL = re.compile(r"invalid_(request|client|grant|scope)|unauthorized_client|unsupported_grant_type")


class TokenError(SketchwoodError):
    pass


class _Reply(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"\A[!-~]+\Z", max_length=2**20)]
    expires_in: Annotated[float, msgspec.Meta(gt=0)] = 300


class _Token(NamedTuple):
    value: str
    renew_at: float
    expires_at: float


@dataclass
class OAuth:
    token_url: str = field(repr=False)
    client_id: str
    client_secret: str = field(repr=False)
    scope: str | None = None
    audience: str | None = None
    extensions: dict[str, str] = field(default_factory=dict, repr=False)
    ca: str | None = None

    def __post_init__(self) -> None:
        self._host = _host_of(self.token_url)
        self._trusted = trusting(self.ca, "OAUTH_CA")
        self._lock = threading.Lock()
        self._token = _Token("", 0, 0)

    @classmethod
    def from_environment(cls) -> Self:
        return cls(
            required("OAUTH_TOKEN_URL", setting("OAUTH_TOKEN_URL"), "OAuth"),
            required("OAUTH_CLIENT_ID", setting("OAUTH_CLIENT_ID"), "OAuth"),
            required("OAUTH_CLIENT_SECRET", secret("OAUTH_CLIENT_SECRET"), "OAuth"),
            setting("OAUTH_SCOPE"),
            setting("OAUTH_AUDIENCE"),
            _extensions(setting("OAUTH_EXTENSIONS")),
            setting("OAUTH_CA"),
        )

    def token(self) -> _Token:
        """Renewed at half its life. While the provider is away, the old one serves until it expires."""
        with self._lock:
            if now() >= self._token.renew_at:
                try:
                    self._token = self._fetch()
                except TokenError as error:
                    if now() >= self._token.expires_at:
                        raise
                    log.warning("%s The last token is still valid.", error)
                    self._token = self._token._replace(renew_at=min(now() + 5, self._token.expires_at))
            return self._token

    def client_config(self) -> dict[str, Any]:
        def refresh(_: str) -> tuple[str, float, str, dict[str, str]]:
            token = self.token()
            return token.value, token.expires_at, self.client_id, self.extensions

        return {"sasl.mechanism": MECHANISM, "oauth_cb": refresh}

    def _fetch(self) -> _Token:
        import httpx2
        from authlib.integrations.httpx_client import OAuth2Client, OAuthError

        is_https = urlsplit(self.token_url).scheme == "https"  # plain HTTP must go through no proxy
        http: dict[str, Any] = {"verify": self._trusted, "trust_env": is_https, "follow_redirects": False}
        asked_at = now()
        try:
            with OAuth2Client(self.client_id, self.client_secret, timeout=_TIMEOUT_S, **http) as client:
                client.register_compliance_hook("access_token_response", httpx2.Response.raise_for_status)
                grant = client.fetch_token(self.token_url, scope=self.scope, audience=self.audience)
            reply = msgspec.convert(grant, _Reply, strict=False)
            return _Token(reply.access_token, asked_at + reply.expires_in / 2, asked_at + reply.expires_in)
        except httpx2.HTTPStatusError as error:
            status, code = error.response.status_code, _REFUSAL.search(error.response.text)
            cause = f"it answered {status}{f' ({code[0]})' if code else ''}"
            cause += f". Check the {PREFIX}OAUTH_ variables" * (status < 500)
        except (httpx2.NetworkError, httpx2.TimeoutException, httpx2.ProxyError, httpx2.InvalidURL) as error:
            untrusted = f"its certificate is not trusted ({error}). Check {PREFIX}OAUTH_CA"
            cause = untrusted if "CERTIFICATE_VERIFY_FAILED" in str(error) else str(error)
        except (httpx2.HTTPError, OAuthError, ValueError, TypeError):  # their words may quote the answer
            cause = "its answer is not a token"
        raise TokenError(f"cannot get an OAuth token from {self._host}: {cause}.")


def _host_of(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url)
        is_private = parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in _LOOPBACK)
        if is_private and parts.hostname and parts.port != 0 and "@" not in parts.netloc:
            return parts.netloc
    raise SketchwoodError(
        f"{PREFIX}OAUTH_TOKEN_URL must be an https:// URL with no user or password in it. "
        "http:// is allowed for localhost alone."
    )


def _extensions(text: str | None) -> dict[str, str]:
    extensions = {}
    for pair in text.split(",") if text else ():
        if not (match := re.fullmatch(r"(?!auth=)([A-Za-z]+)=([ -~]+)", pair.strip())):
            raise SketchwoodError(f"write {PREFIX}OAUTH_EXTENSIONS as name=value,name=value.")
        extensions[match[1]] = match[2]
    return extensions

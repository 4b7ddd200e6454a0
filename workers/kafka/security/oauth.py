"""OAuth's client-credentials grant. All the clients of a process share one token."""

import asyncio
import logging
import re
import ssl
import threading
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass, field
from http.client import HTTPException
from time import time as now
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self
from urllib.error import HTTPError
from urllib.parse import quote, urlencode, urlsplit
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import msgspec

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.kafka.security.environment import PREFIX, required, secret, setting
from sketchwood.workers.kafka.security.tls import trusting

if TYPE_CHECKING:
    from faust.auth import Credentials

log = logging.getLogger(__name__)

MECHANISM = "OAUTHBEARER"
VARIABLES = (
    *("TOKEN_URL", "CLIENT_ID", "CLIENT_SECRET", "CLIENT_SECRET_FILE"),
    *("SCOPE", "AUDIENCE", "EXTENSIONS", "CA"),
)

_TIMEOUT_S = 5
_LARGEST_REPLY = 2**20
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# RFC 6749, 5.2. Nothing else of a refusal is shown, because a server may echo what it was sent.
_REFUSAL = re.compile(rb"invalid_(request|client|grant|scope)|unauthorized_client|unsupported_grant_type")


class TokenError(SketchwoodError):
    pass


class _Reply(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"\A[!-~]+\Z")]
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
        # Plain HTTP is for this machine alone, so it must not go through a proxy.
        proxies = ProxyHandler(None if urlsplit(self.token_url).scheme == "https" else {})
        self._opener = build_opener(proxies, HTTPSHandler(context=trusting(self.ca, "OAUTH_CA")))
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

    def faust_credentials(self, context: ssl.SSLContext | None) -> "Credentials":
        from aiokafka.abc import AbstractTokenProvider
        from faust.auth import OAuthCredentials

        login = self

        class Provider(AbstractTokenProvider):  # type: ignore[misc]
            async def token(self) -> str:
                try:
                    return (await asyncio.to_thread(login.token)).value
                except TokenError as error:  # aiokafka tries again after this kind, and dies of others
                    raise ConnectionError(str(error)) from None

            def extensions(self) -> dict[str, str]:
                return login.extensions

        return OAuthCredentials(oauth_cb=Provider(), ssl_context=context)

    def _fetch(self) -> _Token:
        form = {"grant_type": "client_credentials", "scope": self.scope, "audience": self.audience}
        request = Request(self.token_url, urlencode({k: v for k, v in form.items() if v}).encode())
        pair = f"{quote(self.client_id, safe='')}:{quote(self.client_secret, safe='')}"
        request.add_unredirected_header("Authorization", f"Basic {b64encode(pair.encode()).decode()}")
        request.add_header("Accept", "application/json")
        asked_at = now()
        try:
            with self._opener.open(request, timeout=_TIMEOUT_S) as response:
                reply = msgspec.json.decode(response.read(_LARGEST_REPLY), type=_Reply, strict=False)
        except (OSError, HTTPException, ValueError) as error:
            raise TokenError(f"cannot get an OAuth token from {self._host}: {_cause(error)}.") from None
        return _Token(reply.access_token, asked_at + reply.expires_in / 2, asked_at + reply.expires_in)


def _cause(error: Exception) -> str:
    if isinstance(error, HTTPError):
        with error:
            code = _REFUSAL.search(error.read(4096))
        advice = f". Check the {PREFIX}OAUTH_ variables" if error.code < 500 else ""
        return f"it answered {error.code}{f' ({code[0].decode()})' if code else ''}{advice}"
    if not isinstance(error, OSError):
        return "its answer is not a token"
    reason = getattr(error, "reason", error)
    if isinstance(reason, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({reason.verify_message}). Check {PREFIX}OAUTH_CA"
    return str(reason)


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

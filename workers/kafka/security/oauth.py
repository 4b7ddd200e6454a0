"""OAuth's client-credentials grant."""

import logging
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

import msgspec

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.kafka.security.environment import PREFIX, required, secret, setting
from sketchwood.workers.kafka.security.tls import trusting
from sketchwood.workers.kafka.security.tokens import Token, TokenError, TokenLogin

# Below this level it logs whole URLs, with any secret in them.
logging.getLogger("httpx2").setLevel(logging.WARNING)

VARIABLES = (
    *("TOKEN_URL", "CLIENT_ID", "CLIENT_SECRET", "CLIENT_SECRET_FILE"),
    *("SCOPE", "AUDIENCE", "EXTENSIONS", "CA"),
)

_TIMEOUT_S = 5
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# RFC 6749, 5.2. Nothing else of a refusal is shown, because a server may echo what it was sent.
_REFUSAL = re.compile(r"invalid_(request|client|grant|scope)|unauthorized_client|unsupported_grant_type")


class _Reply(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"\A[!-~]+\Z", max_length=2**20)]
    expires_in: Annotated[float, msgspec.Meta(gt=0)] = 300


@dataclass
class OAuth(TokenLogin):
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
        super().__init__(self.client_id, self.extensions)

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

    def _fetch(self, asked_at: float) -> Token:
        import httpx2
        from authlib.integrations.httpx_client import OAuth2Client, OAuthError

        is_https = urlsplit(self.token_url).scheme == "https"  # plain HTTP must go through no proxy
        http: dict[str, Any] = {"verify": self._trusted, "trust_env": is_https, "follow_redirects": False}
        try:
            with OAuth2Client(self.client_id, self.client_secret, timeout=_TIMEOUT_S, **http) as client:
                client.register_compliance_hook("access_token_response", httpx2.Response.raise_for_status)
                grant = client.fetch_token(self.token_url, scope=self.scope, audience=self.audience)
            reply = msgspec.convert(grant, _Reply, strict=False)
            return Token(reply.access_token, asked_at + reply.expires_in)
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

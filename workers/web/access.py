"""Who may ask a worker."""

import hmac
import re
from dataclasses import dataclass, field
from hashlib import sha256

from aiohttp import web
from aiohttp.typedefs import Handler

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.web.routing import route_of

# They tell nothing of the pipeline, and the page must load before it can ask for the token.
OPEN_ROUTES = frozenset({"/healthz", "/readyz", "/", "/static/{file}", "/openapi.yaml"})

_LOOPBACK_HOST = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_BROWSER_RULES = {
    "Content-Security-Policy": "default-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
    "Server": "sketchwood",
}


@dataclass(frozen=True)
class Access:
    token: str | None = field(default=None, repr=False)
    allow_anonymous: bool = False

    def __post_init__(self) -> None:
        if self.token and self.allow_anonymous:
            raise SketchwoodError("set SKETCHWOOD_TOKEN or pass --allow-anonymous, not both.")

    @property
    def loopback_only(self) -> bool:
        return not (self.token or self.allow_anonymous)

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if route_of(request) not in OPEN_ROUTES:
            if self.token:
                _require_token(request, self.token)
            else:
                self._refuse_other_sites(request)
        return await handler(request)

    def _refuse_other_sites(self, request: web.Request) -> None:
        """Any web page can make a browser call loopback, or point its own name there."""
        host = request.headers.get("Host", "localhost")
        if self.loopback_only and not _LOOPBACK_HOST.fullmatch(host):
            raise web.HTTPForbidden(
                text="with no token, this worker answers only as localhost or 127.0.0.1. "
                "To reach it by another name, set SKETCHWOOD_TOKEN."
            )
        if request.headers.get("Origin") not in (None, f"http://{host}", f"https://{host}"):
            raise web.HTTPForbidden(text="this worker does not answer pages from other sites.")


async def add_browser_rules(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_BROWSER_RULES)


def _require_token(request: web.Request, token: str) -> None:
    scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        problem = "this worker needs a token"
    elif not hmac.compare_digest(_digest(offered.strip()), _digest(token)):
        problem = "the token is not this worker's"
    else:
        return
    raise web.HTTPUnauthorized(
        text=f"{problem}. Set SKETCHWOOD_TOKEN, or send the header Authorization: Bearer TOKEN.",
        headers={"WWW-Authenticate": "Bearer"},
    )


def _digest(token: str) -> bytes:
    """Digests have one length, so the comparison's time does not tell the token's."""
    return sha256(token.encode(errors="replace")).digest()

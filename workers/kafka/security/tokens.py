"""Logins by SASL's OAUTHBEARER. All the clients of a process share one token."""

import logging
import threading
from abc import ABC, abstractmethod
from time import time as now
from typing import Any, NamedTuple

from sketchwood.schemas.errors import SketchwoodError

log = logging.getLogger(__name__)

MECHANISM = "OAUTHBEARER"


class TokenError(SketchwoodError):
    pass


class Token(NamedTuple):
    value: str
    expires_at: float


class TokenLogin(ABC):
    def __init__(self, principal: str, extensions: dict[str, str]) -> None:
        self._principal, self.extensions = principal, extensions
        self._lock = threading.Lock()
        self._token, self._renew_at = Token("", 0), 0.0

    def token(self) -> Token:
        """Renewed at half its life. While the provider is away, the old one serves until it expires."""
        with self._lock:
            if (asked_at := now()) >= self._renew_at:
                try:
                    self._token = self._fetch(asked_at)
                    self._renew_at = (asked_at + self._token.expires_at) / 2
                except TokenError as error:
                    if now() >= self._token.expires_at:
                        raise
                    log.warning("%s The last token is still valid.", error)
                    self._renew_at = min(now() + 5, self._token.expires_at)
            return self._token

    def client_config(self) -> dict[str, Any]:
        def refresh(_: str) -> tuple[str, float, str, dict[str, str]]:
            return *self.token(), self._principal, self.extensions

        return {"sasl.mechanism": MECHANISM, "oauth_cb": refresh}

    @abstractmethod
    def _fetch(self, asked_at: float) -> Token: ...

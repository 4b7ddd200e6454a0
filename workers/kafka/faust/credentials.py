"""A connection's TLS and login, for Faust and for aiokafka, its client."""

import asyncio
from typing import Any

from aiokafka.abc import AbstractTokenProvider
from faust.auth import Credentials, OAuthCredentials, SASLCredentials, SSLCredentials
from faust.transport.drivers.aiokafka import credentials_to_aiokafka_auth

from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.security.tokens import TokenError, TokenLogin
from sketchwood.workers.kafka.topics import TIMEOUT_S


def credentials_of(connection: Connection) -> Credentials | None:
    login, context = connection.login, connection.tls.context() if connection.tls else None
    if login is None:
        return SSLCredentials(context) if context else None
    if isinstance(login, TokenLogin):
        return OAuthCredentials(oauth_cb=_TokenProvider(login), ssl_context=context)
    return SASLCredentials(
        username=login.username, password=login.password, mechanism=login.mechanism, ssl_context=context
    )


def aiokafka_settings(connection: Connection) -> dict[str, Any]:
    return {
        "bootstrap_servers": connection.addresses,
        "client_id": "sketchwood",
        "request_timeout_ms": round(1000 * connection.passed.seconds("request.timeout.ms", TIMEOUT_S)),
        **connection.passed.for_aiokafka,
        **credentials_to_aiokafka_auth(credentials_of(connection)),
    }


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, login: TokenLogin) -> None:
        self._login = login

    async def token(self) -> str:
        try:
            return (await asyncio.to_thread(self._login.token)).value
        except TokenError as error:  # aiokafka retries after a ConnectionError, and stops at any other
            raise ConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return self._login.extensions

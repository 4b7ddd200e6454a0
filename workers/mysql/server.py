"""Serves MySQL's protocol beside HTTP, within the same limits."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator
from typing import Any, cast

from aiohttp import web
from mysql_mimic.constants import DEFAULT_SERVER_CAPABILITIES
from mysql_mimic.control import LocalControl
from mysql_mimic.stream import MysqlStream
from mysql_mimic.types import Capabilities

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.client.direct import Direct
from sketchwood.workers.mysql.connection import PipelineConnection, TokenAsPassword
from sketchwood.workers.mysql.session import IDLE_S, LARGEST_PACKET, PipelineSession
from sketchwood.workers.web.access import Access
from sketchwood.workers.web.certificate import Certificate
from sketchwood.workers.web.connections import Connections
from sketchwood.workers.web.query_queue import QueryQueue
from sketchwood.workers.web.routing import QUERIES, WORKER

logging.getLogger("mysql_mimic").setLevel(logging.CRITICAL)  # it logs every client's mistakes

_CAPABILITIES = DEFAULT_SERVER_CAPABILITIES & ~(
    Capabilities.CLIENT_DEPRECATE_EOF | Capabilities.CLIENT_QUERY_ATTRIBUTES
)
_LOGIN_S = 30
_TLS_REQUEST = 4 + 32  # bytes


class _Packets(asyncio.StreamReader):
    """mysql-mimic takes a packet of any size, and expects a header to come in one piece."""

    async def read(self, n: int = -1) -> bytes:
        return await self.readexactly(n)

    async def readexactly(self, n: int) -> bytes:
        if n > LARGEST_PACKET:
            raise _TooLargeError(f"a statement and its parameters may have {LARGEST_PACKET // 1024} KiB.")
        return await super().readexactly(n)


class _TooLargeError(Exception):
    pass


class _Wire(asyncio.StreamReaderProtocol):
    _raw: Any  # the transport below TLS

    def __init__(self, reader: _Packets, *, expects_tls: bool) -> None:
        super().__init__(reader)
        self.has_ended = asyncio.Event()
        self._before_tls = _TLS_REQUEST if expects_tls else 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._raw = cast(Any, transport)
        self._usual_size = self._raw.max_size
        self._raw.max_size = self._before_tls or self._usual_size

    def data_received(self, data: bytes) -> None:
        """A client sends TLS's first bytes right behind its request for it. They must stay in the socket."""
        if self._before_tls:
            if self._before_tls == _TLS_REQUEST:
                self._is_request = data[0] == _TLS_REQUEST - 4
            self._before_tls -= len(data)
            self._raw.max_size = self._before_tls or self._usual_size
            if not self._before_tls and self._is_request:
                self._raw.pause_reading()
        super().data_received(data)

    def eof_received(self) -> bool:
        self.has_ended.set()
        return False

    def connection_lost(self, exc: Exception | None) -> None:
        self.has_ended.set()
        super().connection_lost(exc)


def add_mysql(
    app: web.Application, listener: socket.socket, access: Access, certificate: Certificate | None
) -> None:
    """It is served for as long as the app is, and shares its queue of queries."""
    worker = app[WORKER]
    if worker.query is None:
        raise SketchwoodError("--mysql needs the query role.")
    server = _Server(Direct(worker.pipeline, worker.query.view), app[QUERIES], access.token, certificate)

    async def accepting(_: web.Application) -> AsyncIterator[None]:
        task = asyncio.create_task(server.accept(listener))
        yield
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)

    app.cleanup_ctx.append(accepting)


class _Server:
    def __init__(
        self, direct: Direct, queue: QueryQueue, token: str | None, certificate: Certificate | None
    ) -> None:
        self._direct, self._queue, self._certificate = direct, queue, certificate
        self._identities, self._control = TokenAsPassword(token), LocalControl()
        self._connections = Connections(IDLE_S)

    async def accept(self, listener: socket.socket) -> None:
        await self._connections.accept(listener, self._serve)

    async def _serve(self, accepted: socket.socket) -> None:
        loop, reader = asyncio.get_running_loop(), _Packets()
        wire = _Wire(reader, expects_tls=self._certificate is not None)
        transport, _ = await loop.connect_accepted_socket(lambda: wire, accepted)
        stream = MysqlStream(reader, asyncio.StreamWriter(transport, wire, reader, loop))
        session = PipelineSession(self._direct, self._queue, lambda: self._connections.busy(transport))
        context = self._certificate.context() if self._certificate else None
        connection = PipelineConnection(
            stream, session, self._control, self._identities, _CAPABILITIES, context
        )
        connection.connection_id = await self._control.add(connection)
        talking, ending = asyncio.create_task(connection.start()), asyncio.create_task(wire.has_ended.wait())
        try:
            await asyncio.wait([talking, ending], timeout=_LOGIN_S, return_when=asyncio.FIRST_COMPLETED)
            if session.username is not None:
                await asyncio.wait([talking, ending], return_when=asyncio.FIRST_COMPLETED)
            if talking.done() and isinstance(error := talking.exception(), _TooLargeError):
                await stream.write(connection.error(msg=str(error)))
        finally:
            for task in (talking, ending):
                task.cancel()  # which stops a query whose client has left
            stream.writer.close()
            await asyncio.gather(talking, return_exceptions=True)
            await self._control.remove(connection.connection_id)

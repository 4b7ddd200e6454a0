"""Accepts connections, and bounds how many stay open and for how long they idle."""

import asyncio
import logging
import socket
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress

log = logging.getLogger(__name__)

MOST_CONNECTIONS = 256
_SWEEP_EVERY_S = 5


class Connections:
    """At the limit, a new connection takes the place of the one that has been idle longest."""

    def __init__(self, idle_s: float) -> None:
        self._idle_s = idle_s
        self._open: dict[int, socket.socket] = {}  # by file number
        self._idle_since: dict[int, float] = {}  # oldest first

    async def accept(
        self, listener: socket.socket, serve: Callable[[socket.socket], Coroutine[None, None, object]]
    ) -> None:
        """Until it is cancelled."""
        listener.setblocking(False)
        async with asyncio.TaskGroup() as serving:
            serving.create_task(self._keep_sweeping())
            while True:
                if connection := await self._next(listener):
                    serving.create_task(_quietly(serve(connection)))
                    await asyncio.sleep(0)  # so that those which were dropped are closed before more come

    @contextmanager
    def busy(self, transport: asyncio.BaseTransport | None) -> Iterator[None]:
        handle = transport and transport.get_extra_info("socket")
        number = handle.fileno() if handle else -1
        self._idle_since.pop(number, None)
        try:
            yield
        finally:
            if handle and handle.fileno() in self._open:
                self._idle_since[number] = time.monotonic()

    async def _keep_sweeping(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_EVERY_S)
            self._sweep(MOST_CONNECTIONS)

    async def _next(self, listener: socket.socket) -> socket.socket | None:
        try:  # with no timeout, which would lose a connection that came just then
            connection, _ = await asyncio.get_running_loop().sock_accept(listener)
        except OSError:  # it has gone again, or no file is to be had
            await asyncio.sleep(0.01)
            return None
        self._sweep(MOST_CONNECTIONS - 1)
        if len(self._open) >= MOST_CONNECTIONS:
            connection.close()
            return None
        self._open[connection.fileno()] = connection
        self._idle_since[connection.fileno()] = time.monotonic()
        return connection

    def _sweep(self, most: int) -> None:
        for number in [number for number, each in self._open.items() if each.fileno() < 0]:
            del self._open[number]
            self._idle_since.pop(number, None)
        for number, since in list(self._idle_since.items()):
            if len(self._open) <= most and time.monotonic() - since < self._idle_s:
                break
            del self._idle_since[number]
            with suppress(OSError):
                self._open.pop(number).shutdown(socket.SHUT_RDWR)  # its transport sees that, and closes it


async def _quietly(serving: Coroutine[None, None, object]) -> None:
    try:
        await serving
    except OSError:  # a failed handshake is the client's matter
        pass
    except Exception:
        log.exception("Failed to serve a connection")

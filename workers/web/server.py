"""Serves HTTP on a thread of its own, so that a busy agent does not hold up queries and probes."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Thread

from aiohttp import web

from sketchwood.schemas.errors import SketchwoodError

DEFAULT_ADDRESS = ("127.0.0.1", 6066)


def listen(address: str | None) -> socket.socket:
    """With no address: the default one, or any free port of loopback if another worker has it."""
    if address is None:
        with suppress(OSError):
            return socket.create_server(DEFAULT_ADDRESS)
        return socket.create_server((DEFAULT_ADDRESS[0], 0))
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal():
        raise SketchwoodError(f'"{address}" is not an address to listen on. Write it as HOST:PORT.')
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host.strip("[]"), int(port)), family=family)
    except (OSError, OverflowError) as error:
        raise SketchwoodError(f"cannot listen on {address}: {error}") from error


@contextmanager
def serving(app: web.Application, listener: socket.socket) -> Iterator[None]:
    loop = asyncio.new_event_loop()
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.SockSite(runner, listener).start())
    thread = Thread(target=loop.run_forever, name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()

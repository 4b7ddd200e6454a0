"""Serves HTTP on a thread of its own, so that a busy agent does not hold up queries and probes."""

import asyncio
import logging
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from threading import Thread

from aiohttp import web
from aiohttp.http import HttpProcessingError

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.web.access import Access
from sketchwood.workers.web.certificate import Certificate
from sketchwood.workers.web.limits import IDLE_S, THREADS
from sketchwood.workers.web.routing import CONNECTIONS

DEFAULT_ADDRESS = ("127.0.0.1", 6066)
_BACKLOG = 1024

log = logging.getLogger(__name__)


def listen(address: str | None, access: Access) -> socket.socket:
    """With no address: the default one, or any free port of loopback if another worker has it."""
    if address is None:
        with suppress(OSError):
            return socket.create_server(DEFAULT_ADDRESS, backlog=_BACKLOG)
        return socket.create_server((DEFAULT_ADDRESS[0], 0), backlog=_BACKLOG)
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) >= 2**16:
        raise SketchwoodError(f'"{address}" is not an address to listen on. Write it as HOST:PORT.')
    try:
        wanted = socket.AF_INET6 if ":" in host else socket.AF_INET
        family, *_, found = socket.getaddrinfo(host.strip("[]"), int(port), wanted, socket.SOCK_STREAM)[0]
        if access.loopback_only and not ip_address(found[0]).is_loopback:
            raise SketchwoodError(
                f"anyone who can reach {address} could read the pipeline's data. Set SKETCHWOOD_TOKEN to a "
                "secret that clients must send, or pass --allow-anonymous."
            )
        return socket.create_server(found, family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        raise SketchwoodError(f"cannot listen on {address}: {error}") from error


def url_of(listener: socket.socket, certificate: Certificate | None = None) -> str:
    host, port = listener.getsockname()[:2]
    scheme = "https" if certificate else "http"
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


@contextmanager
def serving(
    app: web.Application, listener: socket.socket, certificate: Certificate | None = None
) -> Iterator[None]:
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(THREADS, "http"))
    log.addFilter(_is_not_about_a_malformed_request)
    runner = web.AppRunner(
        app,
        logger=log,
        access_log=None,
        keepalive_timeout=IDLE_S,
        shutdown_timeout=1,
        handler_cancellation=True,
    )

    async def serve(connection: socket.socket) -> None:
        assert runner.server is not None
        context = certificate.context() if certificate else None
        await loop.connect_accepted_socket(runner.server, connection, ssl=context)

    thread = Thread(target=loop.run_forever, name="http", daemon=True)
    thread.start()
    asyncio.run_coroutine_threadsafe(runner.setup(), loop).result()
    accepting = asyncio.run_coroutine_threadsafe(app[CONNECTIONS].accept(listener, serve), loop)
    try:
        yield
    finally:
        accepting.cancel()
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def _is_not_about_a_malformed_request(record: logging.LogRecord) -> bool:
    """aiohttp would log the line that it cannot parse, which may be the one with the token."""
    return not (
        record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | web.RequestPayloadError)
    )

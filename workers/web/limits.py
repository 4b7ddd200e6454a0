"""Bounds the memory and threads that requests can take."""

import asyncio

from aiohttp import web
from aiohttp.typedefs import Handler

from sketchwood.workers.web.access import OPEN_ROUTES
from sketchwood.workers.web.lanes import BusyError, Lane
from sketchwood.workers.web.routing import BODY, CONNECTIONS, route_of

LARGEST_REQUEST = 4 * 2**20
SENDING_TIME_S = 30
IDLE_S = 75
RUNNING = 4  # in each lane
THREADS = 5 * RUNNING
_BODIES_IN_HAND = 128 * 2**20
_SMALL_BODY = 64 * 2**10  # is taken whatever others hold


class Limits:
    """Slow queries cannot hold up predictions, nor either of them monitoring."""

    def __init__(self) -> None:
        self._others, monitoring = Lane("requests", RUNNING), Lane("status requests", RUNNING)
        self._lanes = {
            "/models/{name}/predict": Lane("requests for predictions", RUNNING),
            "/metrics": monitoring,
            "/status": monitoring,
        }
        self._bytes_in_hand = 0

    @web.middleware
    async def admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not (route := route_of(request)) or route in OPEN_ROUTES:
            return await handler(request)
        body = request[BODY] = bytearray()
        try:
            await self._read(request, body)  # first, so that a slow sender holds up no one
            with request.app[CONNECTIONS].busy(request.transport):
                if route == "/query":  # which has a queue of its own
                    return await handler(request)
                async with self._lanes.get(route, self._others).place():
                    return await _to_its_end(asyncio.ensure_future(handler(request)))
        finally:
            self._bytes_in_hand -= len(body)

    async def _read(self, request: web.Request, body: bytearray) -> None:
        try:
            async with asyncio.timeout(SENDING_TIME_S):
                while max(len(body), request.content_length or 0) <= LARGEST_REQUEST:
                    if len(body) > _SMALL_BODY and self._bytes_in_hand > _BODIES_IN_HAND:
                        raise BusyError("this worker has too many large requests in hand. Try again soon.")
                    if not (more := await request.content.readany()):
                        return
                    body += more
                    self._bytes_in_hand += len(more)
        except TimeoutError as error:
            raise web.HTTPRequestTimeout(text=f"the request took over {SENDING_TIME_S} s to send.") from error
        raise too_large(f"a request may have at most {LARGEST_REQUEST // 2**20} MiB.")


def too_large(message: str) -> web.HTTPError:
    return web.HTTPRequestEntityTooLarge(LARGEST_REQUEST, text=message)


async def _to_its_end(handling: asyncio.Future[web.StreamResponse]) -> web.StreamResponse:
    """Its thread goes on when the client leaves, so it keeps its place."""
    try:
        return await asyncio.shield(handling)
    finally:
        await asyncio.gather(handling, return_exceptions=True)

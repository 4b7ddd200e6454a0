"""Bounds the memory and threads that requests can take."""

import asyncio

from aiohttp import web
from aiohttp.typedefs import Handler

from sketchwood.workers.web.access import OPEN_ROUTES
from sketchwood.workers.web.routing import route_of

LARGEST_REQUEST = 4 * 2**20
SENDING_TIME_S = 30
RUNNING, WAITING = 4, 60  # in each lane
THREADS = 3 * RUNNING


class _Lane:
    def __init__(self, work: str) -> None:
        self._work = work
        self._running = asyncio.Semaphore(RUNNING)
        self._admitted = 0

    async def run(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if self._admitted >= RUNNING + WAITING:
            raise web.HTTPTooManyRequests(
                text=f"this worker already has {self._admitted} {self._work} in hand. Try again in a moment.",
                headers={"Retry-After": "1"},
            )
        self._admitted += 1
        try:
            await _read_body(request)  # first, so that a slow sender holds up no one
            async with self._running:
                return await handler(request)
        finally:
            self._admitted -= 1


class Limits:
    """Slow queries cannot hold up predictions, nor either of them monitoring."""

    def __init__(self) -> None:
        self._queries, monitoring = _Lane("queries"), _Lane("status requests")
        self._lanes = {
            "/models/{name}/predict": _Lane("requests for predictions"),
            "/metrics": monitoring,
            "/status": monitoring,
        }

    @web.middleware
    async def admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not (route := route_of(request)) or route in OPEN_ROUTES:
            return await handler(request)
        return await self._lanes.get(route, self._queries).run(request, handler)


def too_large(message: str) -> web.HTTPError:
    return web.HTTPRequestEntityTooLarge(LARGEST_REQUEST, text=message)


async def _read_body(request: web.Request) -> None:
    try:
        if (request.content_length or 0) > LARGEST_REQUEST:
            raise web.HTTPRequestEntityTooLarge(LARGEST_REQUEST)
        async with asyncio.timeout(SENDING_TIME_S):
            await request.read()
    except web.HTTPRequestEntityTooLarge as error:
        raise too_large(f"a request may have at most {LARGEST_REQUEST // 2**20} MiB.") from error
    except TimeoutError as error:
        raise web.HTTPRequestTimeout(text=f"the request took over {SENDING_TIME_S} s to send.") from error

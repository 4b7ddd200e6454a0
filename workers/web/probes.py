"""Whether the worker is alive, and ready."""

import asyncio

from aiohttp import web

from sketchwood.workers.web.routing import WORKER, reply, takes

HAS_BEEN_READY = web.AppKey("has been ready", asyncio.Event)
routes = web.RouteTableDef()


@routes.get("/healthz")
async def alive(request: web.Request) -> web.Response:
    is_alive = request.app[WORKER].alive
    return reply({"alive": is_alive}, 200 if is_alive else 503)


@routes.get("/readyz")
@takes("rebalancing")
async def ready(request: web.Request) -> web.Response:
    """A rebalance pauses every worker's agents at once, and must not empty a load balancer's pool."""
    worker, has_been_ready = request.app[WORKER], request.app[HAS_BEEN_READY]
    if is_ready := worker.ready:
        has_been_ready.set()
    elif request.query.get("rebalancing") == "ok" and has_been_ready.is_set():
        is_ready = worker.query is not None and worker.query.ready
    return reply({"ready": is_ready}, 200 if is_ready else 503)

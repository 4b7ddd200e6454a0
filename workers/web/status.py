"""What this worker is doing and, if it has the query role, how far the whole pipeline has got."""

import asyncio
from dataclasses import replace
from hashlib import blake2b

import msgspec
from aiohttp import web

from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.web.health import health_of
from sketchwood.workers.web.routing import WORKER, reply
from sketchwood.workers.web.streams import stream_reports

routes = web.RouteTableDef()


@routes.get("/status")
async def status(request: web.Request) -> web.Response:
    worker = request.app[WORKER]
    streams = await asyncio.to_thread(stream_reports, worker)
    own, runs = worker.status(), worker.standing.latest() if worker.standing else {}
    queries = {
        name: {"at": run.at / SECOND, "state": run.state, "reason": run.reason} for name, run in runs.items()
    }
    health = health_of(own, streams, worker.query.pulse() if worker.query else None)
    whole = {"edition": _edition(worker.pipeline), "health": health, "streams": streams, "queries": queries}
    return reply(msgspec.structs.asdict(own) | whole)


def _edition(pipeline: Pipeline) -> str:
    """Changes with any edit of the pipeline, so that an open page can follow."""
    return blake2b(repr(replace(pipeline, folder="")).encode(), digest_size=8).hexdigest()

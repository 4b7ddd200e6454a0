"""Queries, models and probes, and what every route needs."""

import asyncio

import msgspec
from aiohttp import web

from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.client.direct import Direct
from sketchwood.workers.kafka.worker import Worker

WORKER = web.AppKey("worker", Worker)
HAS_BEEN_READY = web.AppKey("has been ready", asyncio.Event)
routes = web.RouteTableDef()


class Query(msgspec.Struct, forbid_unknown_fields=True):
    sql: str


@routes.post("/query")
async def query(request: web.Request) -> web.Response:
    sql = msgspec.json.decode(await request.read(), type=Query).sql
    return reply(await asyncio.to_thread(backend(request).query, sql))


@routes.get("/models/{name}")
async def describe_model(request: web.Request) -> web.Response:
    return reply(await asyncio.to_thread(backend(request).describe, model_named(request).model.name))


@routes.get("/models/{name}/bytes")
async def model_bytes(request: web.Request) -> web.Response:
    direct, definition = backend(request), model_named(request)
    version, data = await asyncio.to_thread(direct.stored_model, definition.model.name)
    headers = {"Sketchwood-Model-Version": str(version), "Sketchwood-Definition": definition.id.hex()}
    return web.Response(body=data or b"", headers=headers, content_type="application/octet-stream")


@routes.get("/healthz")
async def alive(request: web.Request) -> web.Response:
    is_alive = request.app[WORKER].alive
    return reply({"alive": is_alive}, 200 if is_alive else 503)


@routes.get("/readyz")
async def ready(request: web.Request) -> web.Response:
    """A rebalance pauses every worker's agents at once, and must not empty a load balancer's pool."""
    worker, has_been_ready = request.app[WORKER], request.app[HAS_BEEN_READY]
    if is_ready := worker.ready:
        has_been_ready.set()
    elif request.query.get("rebalancing") == "ok" and has_been_ready.is_set():
        is_ready = worker.query is not None and worker.query.ready
    return reply({"ready": is_ready}, 200 if is_ready else 503)


def backend(request: web.Request) -> Direct:
    worker = request.app[WORKER]
    if worker.query is None:
        raise SketchwoodError("this worker does not have the query role.")
    if (asked := request.headers.get("Sketchwood-Pipeline", worker.pipeline.name)) != worker.pipeline.name:
        raise SketchwoodError(f'this worker runs pipeline "{worker.pipeline.name}", not "{asked}".')
    return Direct(worker.pipeline, worker.query.view)


def model_named(request: web.Request) -> ModelDefinition:
    try:
        return request.app[WORKER].pipeline.model(request.match_info["name"])
    except SketchwoodError as error:
        raise web.HTTPNotFound(text=str(error)) from error


def route_of(request: web.Request) -> str:
    """As it was declared, such as /models/{name}. Empty if none matched."""
    resource = request.match_info.route.resource
    return resource.canonical if resource else ""


def reply(body: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(body), status=status, content_type="application/json")

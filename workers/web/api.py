"""The HTTP API of a worker."""

import asyncio

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from sketchwood.schemas.errors import LostDataError, SketchwoodError
from sketchwood.workers.client.direct import Direct
from sketchwood.workers.kafka.query import NotReadyError
from sketchwood.workers.kafka.worker import Worker

LARGEST_REQUEST = 2**20

WORKER = web.AppKey("worker", Worker)
routes = web.RouteTableDef()


class Query(msgspec.Struct):
    sql: str


def build_api(worker: Worker) -> web.Application:
    app = web.Application(middlewares=[_errors_as_json], client_max_size=LARGEST_REQUEST)
    app[WORKER] = worker
    app.add_routes(routes)
    return app


@routes.post("/query")
async def query(request: web.Request) -> web.Response:
    sql = msgspec.json.decode(await request.read(), type=Query).sql
    return reply(await asyncio.to_thread(backend(request).query, sql))


@routes.get("/models/{name}")
async def describe_model(request: web.Request) -> web.Response:
    return reply(await asyncio.to_thread(backend(request).describe, request.match_info["name"]))


@routes.get("/models/{name}/bytes")
async def model_bytes(request: web.Request) -> web.Response:
    name, direct = request.match_info["name"], backend(request)
    version, data = await asyncio.to_thread(direct.stored_model, name)
    headers = {
        "Sketchwood-Model-Version": str(version),
        "Sketchwood-Definition": direct.pipeline.model(name).id.hex(),
    }
    return web.Response(body=data or b"", headers=headers, content_type="application/octet-stream")


@routes.get("/healthz")
async def alive(request: web.Request) -> web.Response:
    return reply({"alive": True})


@routes.get("/readyz")
async def ready(request: web.Request) -> web.Response:
    is_ready = request.app[WORKER].ready
    return reply({"ready": is_ready}, 200 if is_ready else 503)


def backend(request: web.Request) -> Direct:
    worker = request.app[WORKER]
    if worker.query is None:
        raise SketchwoodError("this worker does not have the query role.")
    if (asked := request.headers.get("Sketchwood-Pipeline", worker.pipeline.name)) != worker.pipeline.name:
        raise SketchwoodError(f'this worker runs pipeline "{worker.pipeline.name}", not "{asked}".')
    return Direct(worker.pipeline, worker.query.view)


def reply(body: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(body), status=status, content_type="application/json")


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (NotReadyError, LostDataError) as error:
        return reply({"error": str(error)}, 503)
    except SketchwoodError as error:
        return reply({"error": str(error)}, 400)
    except msgspec.DecodeError as error:
        return reply({"error": f"cannot read the request: {error}"}, 400)
    except web.HTTPError as error:
        return reply({"error": error.text}, error.status)

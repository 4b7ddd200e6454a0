"""What every route needs."""

import msgspec
from aiohttp import web

from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.client.direct import Direct
from sketchwood.workers.kafka.worker import Worker

WORKER = web.AppKey("worker", Worker)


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

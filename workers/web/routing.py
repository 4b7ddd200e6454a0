"""What every route needs."""

from collections.abc import Callable

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.errors import SketchwoodError, unknown
from sketchwood.workers.client.direct import Direct
from sketchwood.workers.kafka.worker import Worker
from sketchwood.workers.web.connections import Connections
from sketchwood.workers.web.query_queue import QueryQueue

WORKER = web.AppKey("worker", Worker)
CONNECTIONS = web.AppKey("connections", Connections)
QUERIES = web.AppKey("queries", QueryQueue)
BODY = web.RequestKey("body", bytearray)

_SWITCH = {"true": True, "1": True, "": True, "false": False, "0": False}
_PARAMETERS: dict[Handler, tuple[str, ...]] = {}


def takes(*names: str) -> Callable[[Handler], Handler]:
    """Declares the parameters that a route's address may have."""

    def declare(handler: Handler) -> Handler:
        _PARAMETERS[handler] = names
        return handler

    return declare


@web.middleware
async def check_parameters(request: web.Request, handler: Handler) -> web.StreamResponse:
    """One that was ignored, such as a threshold, would give an answer to another question."""
    known = _PARAMETERS.get(request.match_info.handler, ())
    for name in request.query if route_of(request) else ():
        if name not in known:
            none = f'no parameter "{name}": this route takes none.'
            raise SketchwoodError(unknown("parameter", name, known) if known else none)
        if len(request.query.getall(name)) > 1:
            raise SketchwoodError(f"`{name}` is given more than once.")
    return await handler(request)


def switch(request: web.Request, name: str) -> bool:
    if (is_on := _SWITCH.get(request.query.get(name, "false").lower())) is None:
        raise SketchwoodError(f"`{name}` must be true or false.")
    return is_on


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

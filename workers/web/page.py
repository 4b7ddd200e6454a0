"""The live page: its files, and what it needs to know of the pipeline."""

import asyncio
from pathlib import Path
from textwrap import indent

from aiohttp import web

from sketchwood.schemas.model_kinds import KINDS, REGRESSORS
from sketchwood.workers.web.dead_letters import newest_reasons
from sketchwood.workers.web.routing import WORKER, backend, reply

_STATIC = Path(__file__).with_name("static")
_MODELS = Path(__file__).parents[1] / "models"
_FILES = {path.name: path for path in _STATIC.iterdir()}
_FILES |= {  # also by its folder's name, so that one card can build on another
    f"{name}.card.js": _MODELS / entry.folder / "card.js"
    for kind, entry in [*REGRESSORS.items(), *KINDS.items()]
    for name in (kind, entry.folder)
}

routes = web.RouteTableDef()


@routes.get("/")
async def page(_: web.Request) -> web.FileResponse:
    return web.FileResponse(_STATIC / "index.html")


@routes.get("/openapi.yaml")
async def openapi(_: web.Request) -> web.Response:
    kinds = "".join(path.read_text() for path in sorted(_MODELS.glob("*/prediction.yaml")))
    text = (_STATIC / "openapi.yaml").read_text() + indent(kinds, 8 * " ")
    return web.Response(text=text, content_type="text/yaml")


@routes.get("/static/{file}")
async def static_file(request: web.Request) -> web.FileResponse:
    name = request.match_info["file"]
    if name not in _FILES:
        raise web.HTTPNotFound
    return web.FileResponse(_FILES[name])


@routes.get("/pipeline")
async def outline(request: web.Request) -> web.Response:
    from sketchwood.workers.web.examples import examples  # sqlglot is slow to import

    direct = backend(request)
    pipeline = direct.pipeline
    return reply(
        {
            "name": pipeline.name,
            "streams": [{"name": name, "fields": stream.fields} for name, stream in pipeline.streams.items()],
            "models": [
                {
                    key: getattr(model, key)
                    for key in ("name", "kind", "stream", "features", "label", "target")
                }
                for model in pipeline.models.values()
            ],
            "queries": [
                {key: getattr(query, key) for key in ("name", "sql", "output", "metric")}
                | {"every": str(query.every)}
                for query in pipeline.queries.values()
            ],
            "examples": await asyncio.to_thread(examples, direct),
        }
    )


@routes.get("/dead-letters")
async def dead_letters(request: web.Request) -> web.Response:
    name, connection = backend(request).pipeline.name, request.app[WORKER].settings.connection
    return reply({"reasons": await asyncio.to_thread(newest_reasons, name, connection)})

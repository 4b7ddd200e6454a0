"""The routes for queries and models."""

import asyncio

import msgspec
from aiohttp import web

from sketchwood.workers.web.routing import backend, model_named, reply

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

"""The routes for queries and models."""

import asyncio
import json
import threading
from dataclasses import replace

import msgspec
from aiohttp import web

from sketchwood.schemas.answers import Answer
from sketchwood.schemas.errors import SketchwoodError, unknown
from sketchwood.schemas.parameters import Parameters, Scalar, parameters_of
from sketchwood.workers.client.spreadsheet import csv_of
from sketchwood.workers.web.routing import BODY, QUERIES, backend, model_named, reply, switch, takes

routes = web.RouteTableDef()
_MOST_WARNINGS, _WARNING_LENGTH = 6, 400


class Query(msgspec.Struct, forbid_unknown_fields=True):
    sql: str
    parameters: Parameters | list[Scalar | list[Scalar]] | None = None


@routes.post("/query")
@takes("format")
async def query(request: web.Request) -> web.Response:
    asked, as_csv = msgspec.json.decode(request[BODY], type=Query), _wants_csv(request)
    direct, parameters = backend(request), parameters_of(asked.parameters)

    def respond(stop: threading.Event) -> web.Response:
        answer = direct.query(asked.sql, parameters, stop)
        return _csv_reply(answer) if as_csv else reply(answer)

    return await request.app[QUERIES].run(f"{asked.sql} {parameters}", respond)


def _csv_reply(answer: Answer) -> web.Response:
    notes = {"from": answer.covers.start, "to": answer.covers.end, "age_s": answer.covers.age_s}
    # JSON's escapes keep users' text from ending the header. Proxies limit its length.
    warnings = [warning[:_WARNING_LENGTH] for warning in answer.warnings[:_MOST_WARNINGS]]
    headers = {"Sketchwood-Covers": json.dumps(notes), "Sketchwood-Warnings": json.dumps(warnings)}
    return web.Response(text=csv_of(answer), content_type="text/csv", headers=headers)


def _wants_csv(request: web.Request) -> bool:
    preferred = request.headers.get("Accept", "").lower().startswith("text/csv")
    name = request.query.get("format", "csv" if preferred else "json")
    if name not in ("csv", "json"):
        raise SketchwoodError(unknown("format", name, ("csv", "json")))
    return name == "csv"


@routes.get("/models/{name}")
async def describe_model(request: web.Request) -> web.Response:
    return reply(await asyncio.to_thread(backend(request).describe, model_named(request).model.name))


@routes.get("/models/{name}/definition")
async def model_definition(request: web.Request) -> web.Response:
    definition = replace(model_named(request), folder="")
    body = msgspec.json.encode(definition, enc_hook=str)  # as the pipeline file writes them
    return web.Response(body=body, content_type="application/json")


@routes.get("/models/{name}/bytes")
@takes("served")
async def model_bytes(request: web.Request) -> web.Response:
    direct, definition = backend(request), model_named(request)
    served = switch(request, "served")
    version, data = await asyncio.to_thread(direct.stored_model, definition.model.name, served=served)
    headers = {"Sketchwood-Model-Version": str(version), "Sketchwood-Definition": definition.id.hex()}
    return web.Response(body=data or b"", headers=headers, content_type="application/octet-stream")

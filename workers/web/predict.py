"""Scores rows with the newest global model."""

import asyncio
import json
from typing import Any

from aiohttp import web

from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.client.direct import Direct
from sketchwood.workers.client.models import GlobalModel
from sketchwood.workers.web.api import backend, model_named, reply
from sketchwood.workers.web.limits import too_large

MOST_ROWS = 10_000
MOST_ROWS_WITH_REASONS = 1_000

MODELS = web.AppKey("models", dict[str, GlobalModel])
routes = web.RouteTableDef()


@routes.post("/models/{name}/predict")
async def predict(request: web.Request) -> web.Response:
    direct, definition = backend(request), model_named(request)
    reason = {"true": True, "1": True, "": True, "false": False, "0": False}.get(
        request.query.get("reason", "false").lower()
    )
    if reason is None:
        raise SketchwoodError("`reason` must be true or false.")
    body, models = await request.read(), request.app[MODELS]

    def answer() -> web.Response:
        rows = _rows_in(body, MOST_ROWS_WITH_REASONS if reason else MOST_ROWS)
        is_one = isinstance(rows, dict)
        scored = _newest(definition, direct, models).score([rows] if is_one else rows, reason=reason)
        warnings = [f'no value for "{feature}": it counts as missing.' for feature in scored.absent]
        found = scored.only() if is_one else {"predictions": scored.predictions}
        return reply(found | {"version": scored.version, "warnings": warnings})

    return await asyncio.to_thread(answer)


def _rows_in(body: bytes, most: int) -> Any:
    try:
        rows = json.loads(body)  # unlike msgspec it takes NaN, as the reader of Kafka records does
    except (ValueError, RecursionError) as error:
        raise SketchwoodError(f"the request is not valid JSON: {error}") from error
    if not isinstance(rows, dict | list):
        raise SketchwoodError("send one row as a JSON object, or many as an array of objects.")
    if isinstance(rows, list) and len(rows) > most:
        raise too_large(
            f"{len(rows):,} rows are too many. Send at most {MOST_ROWS:,} at once, "
            f"or {MOST_ROWS_WITH_REASONS:,} with reasons."
        )
    return rows


def _newest(definition: ModelDefinition, direct: Direct, models: dict[str, GlobalModel]) -> GlobalModel:
    with direct.open_view() as view:
        version = view.model_version(definition)
    model = models.get(definition.model.name)
    if model is None:
        model = models[definition.model.name] = GlobalModel(definition, direct)
    elif model.version != version:
        model.refresh()
    return model

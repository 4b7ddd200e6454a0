"""Scores rows with the newest global model."""

import asyncio
import json
from typing import Any

from aiohttp import web

from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.client.direct import Direct
from sketchwood.workers.client.models import GlobalModel
from sketchwood.workers.models.saved import saved_for
from sketchwood.workers.web.limits import too_large
from sketchwood.workers.web.routing import BODY, backend, model_named, reply, switch, takes

MOST_ROWS = 10_000
MOST_ROWS_WITH_REASONS = 1_000
_SHORT_BODY = 8192


class ServedModel:
    """Follows the versions of one global model."""

    def __init__(self, definition: ModelDefinition, direct: Direct) -> None:
        self._definition, self._direct = definition, direct
        self._model: GlobalModel | None = None
        self._has_scored: int | None = None  # the version that is loaded, with its kernels compiled

    async def answer(self, body: bytes, reason: bool) -> web.Response:
        version = self._version()
        is_one_row = len(body) <= _SHORT_BODY and body.startswith(b"{")
        if is_one_row and not reason and version == self._has_scored:
            return self._answer(version, body, reason)  # quicker than waking a thread
        return await asyncio.to_thread(self._answer, version, body, reason)

    def _version(self) -> int:
        if pinned := saved_for(self._definition, "serve"):
            return pinned.version
        with self._direct.open_view() as view:
            return view.model_version(self._definition)

    def _answer(self, version: int, body: bytes, reason: bool) -> web.Response:
        rows = _rows_in(body, MOST_ROWS_WITH_REASONS if reason else MOST_ROWS)
        model = self._model
        if model is None or model.version != version:
            model = self._model = GlobalModel(self._definition, self._direct)
        scored = model.score([rows] if isinstance(rows, dict) else rows, reason=reason)
        found = scored.only() if isinstance(rows, dict) else {"predictions": scored.predictions}
        if any("error" not in prediction for prediction in scored.predictions):
            self._has_scored = scored.version
        warnings = [f'no value for "{feature}": it counts as missing.' for feature in scored.absent]
        return reply(found | {"version": scored.version, "warnings": warnings})


MODELS = web.AppKey("models", dict[str, ServedModel])
routes = web.RouteTableDef()


@routes.post("/models/{name}/predict")
@takes("reason")
async def predict(request: web.Request) -> web.Response:
    direct, definition, reason = backend(request), model_named(request), switch(request, "reason")
    served = request.app[MODELS].setdefault(definition.model.name, ServedModel(definition, direct))
    return await served.answer(bytes(request[BODY]), reason)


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

"""The pipeline file's JSON Schema, for editors. It is made from the settings, so the two cannot differ."""

from types import GenericAlias
from typing import Any

import msgspec

from sketchwood.schemas.duration import Duration
from sketchwood.schemas.model import Model
from sketchwood.schemas.rollup import Rollup, Share
from sketchwood.schemas.settings import Settings
from sketchwood.schemas.stream import Stream

_WRITTEN_AS: dict[type, dict[str, Any]] = {
    Duration: {"type": "string", "pattern": r"^[1-9]\d{0,5} ?[smhdw]$", "examples": ["1m", "1h", "7d"]},
    Share: {"type": ["string", "number"], "examples": ["1%", 0.01]},
}
_NOT_KEYS = ("name", "parameters")


def editor_schema() -> dict[str, Any]:
    stream = _as_written(Stream, rollups=GenericAlias(list, _as_written(Rollup)))
    tables = [
        ("streams", GenericAlias(dict, (str, stream))),
        ("models", GenericAlias(dict, (str, _as_written(Model))), {}),
    ]
    file = msgspec.defstruct("Pipeline", [("name", str), *tables], forbid_unknown_fields=True)
    schema = msgspec.json.schema(file, schema_hook=_WRITTEN_AS.__getitem__)
    schema["$defs"]["Stream"]["required"].remove("topic")
    schema["$defs"]["Model"]["additionalProperties"] = True  # the algorithm's own parameters
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _as_written(table: type[Settings], **types: Any) -> type:
    fields: list[Any] = []
    for field in msgspec.structs.fields(table):
        default = str(field.default) if type(field.default) in _WRITTEN_AS else field.default
        given = msgspec.field(default=default, default_factory=field.default_factory)  # type: ignore[call-overload]
        if field.name not in _NOT_KEYS:
            fields.append((field.name, types.get(field.name, field.type), given))
    return msgspec.defstruct(table.__name__, fields, kw_only=True, forbid_unknown_fields=True)

"""The pipeline file's JSON Schema, for editors. It is made from the settings, so the two cannot differ."""

from functools import cache
from types import UnionType
from typing import Any, Union, get_args, get_origin

import msgspec

from sketchwood.schemas.duration import DURATION_PATTERN, PERIOD_PATTERN, Duration, Period
from sketchwood.schemas.model import Model
from sketchwood.schemas.rollup import Share
from sketchwood.schemas.settings import NOT_KEYS, Settings
from sketchwood.schemas.standing_query import StandingQuery
from sketchwood.schemas.stream import Stream

_WRITTEN_AS: dict[type, dict[str, Any]] = {
    Duration: {"type": "string", "pattern": f"^{DURATION_PATTERN}$", "examples": ["1m", "1h", "7d"]},
    Period: {"type": "string", "pattern": f"^{PERIOD_PATTERN}$", "examples": ["1m", "1h", "7d", "1mo"]},
    Share: {"type": ["string", "number"], "examples": ["1%", 0.01]},
}


def editor_schema() -> dict[str, Any]:
    keys: list[Any] = [
        ("name", str),
        ("streams", _as_written(dict[str, Stream])),
        ("models", _as_written(dict[str, Model]), {}),
        ("queries", _as_written(dict[str, StandingQuery]), {}),
    ]
    file = msgspec.defstruct("Pipeline", keys, forbid_unknown_fields=True)
    schema = msgspec.json.schema(file, schema_hook=_WRITTEN_AS.__getitem__)
    schema["$defs"]["Stream"]["required"].remove("topic")
    schema["$defs"]["Model"]["additionalProperties"] = True  # the algorithm's own parameters
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


@cache
def _as_written(kind: Any) -> Any:
    """The type with each table in it reduced to the keys and defaults that a file would have."""
    if (origin := get_origin(kind)) in (dict, tuple, UnionType):
        container: Any = Union if origin is UnionType else origin
        return container[tuple(map(_as_written, get_args(kind)))]
    if not (isinstance(kind, type) and issubclass(kind, Settings)):
        return kind
    fields: list[Any] = []
    for field in msgspec.structs.fields(kind):
        default = str(field.default) if type(field.default) in _WRITTEN_AS else field.default
        given = msgspec.field(default=default, default_factory=field.default_factory)  # type: ignore[call-overload]
        if field.name not in NOT_KEYS:
            fields.append((field.name, _as_written(field.type), given))
    return msgspec.defstruct(kind.__name__, fields, kw_only=True, forbid_unknown_fields=True)

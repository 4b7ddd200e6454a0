"""The record formats."""

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.records.formats.base import Format
from sketchwood.schemas.records.formats.json import Json
from sketchwood.schemas.records.formats.msgpack import Msgpack
from sketchwood.schemas.records.registry import Registry


def format_named(name: str, registry: Registry | None) -> Format:
    if name in ("json", "msgpack"):
        return Json() if name == "json" else Msgpack()
    if registry is None:
        raise SketchwoodError(f'format = "{name}" needs a schema registry. Set SKETCHWOOD_REGISTRY_URL.')
    if name == "avro":
        from sketchwood.schemas.records.formats.avro import Avro

        return Avro(registry)
    from sketchwood.schemas.records.formats.protobuf import Protobuf

    return Protobuf(registry)

"""The record formats."""

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.input.records.formats.base import Format
from sketchwood.workers.input.records.formats.json import Json
from sketchwood.workers.input.records.formats.msgpack import Msgpack
from sketchwood.workers.input.records.registry import Registry


def format_named(name: str, registry: Registry | None) -> Format:
    if name in ("json", "msgpack"):
        return Json() if name == "json" else Msgpack()
    if registry is None:
        raise SketchwoodError(f'format = "{name}" needs a schema registry. Set SKETCHWOOD_REGISTRY_URL.')
    if name == "avro":
        from sketchwood.workers.input.records.formats.avro import Avro

        return Avro(registry)
    from sketchwood.workers.input.records.formats.protobuf import Protobuf

    return Protobuf(registry)

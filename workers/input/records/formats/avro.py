"""Avro, read by fastavro."""

import json
from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO
from itertools import repeat
from typing import Any

import fastavro
from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.common.avro import parse_schema_with_repo
from confluent_kafka.schema_registry.common.serde import SchemaId

from sketchwood.workers.input.records.formats.avro_types import lenient_schema, restorer
from sketchwood.workers.input.records.formats.base import WHOLE, Layout, Parse, Write
from sketchwood.workers.input.records.formats.framed import Framed, check_names
from sketchwood.workers.input.records.map_all import map_all
from sketchwood.workers.input.records.packed import column_of
from sketchwood.workers.input.records.raw import Raw
from sketchwood.workers.input.records.rows import Problems
from sketchwood.workers.input.records.shape import Shape, leaf_paths

_TYPES = {"text": "string", "number": "double", "integer": "long", "boolean": "boolean"}
_MISFIT = "not Avro: the bytes do not fit their schema"


class Avro(Framed[Any]):
    kind = "AVRO"
    usual_frame_size = 5

    def compile(self, schema: Schema, frame: SchemaId) -> Any:
        named = {
            name: lenient_schema(str(needed.schema_str)) for name, needed in self.registry.references(schema)
        }
        return parse_schema_with_repo(json.dumps(lenient_schema(str(schema.schema_str))), named)

    def body_parser(self, schema: Any, paths: Sequence[str]) -> Parse:
        shape = Shape(paths)
        restorers = {path: restorer(schema, path) for path in paths}

        def parse(bodies: Sequence[bytes], problems: Problems) -> dict[str, Raw]:
            records = _read(schema, bodies, problems)
            columns = (
                {WHOLE: column_of(records)} if paths == [WHOLE] else shape.read_objects(records, problems)
            )
            return {path: restore(columns[path]) for path, restore in restorers.items()}

        return parse

    def paths_of(self, schema: Any, bodies: Sequence[bytes]) -> list[str]:
        return leaf_paths(_read(schema, bodies, {}))

    def writer(self, layout: Layout, subject: str) -> Write:
        check_names(layout, self.kind)
        record = _record("Record", layout)
        frame, schema = self.frame_for(subject, json.dumps(record)), fastavro.parse_schema(record)

        def write(row: dict[str, Any]) -> bytes:
            body = BytesIO()
            fastavro.schemaless_writer(body, schema, row)
            return frame + body.getvalue()

        return write


def _read(schema: Any, bodies: Sequence[bytes], problems: Problems) -> list[Any]:
    def reread(position: int, error: Exception) -> Any:
        if isinstance(error, UnicodeError):  # perhaps in text that no field reads
            sources[position].seek(0)
            with suppress(Exception):
                return fastavro.schemaless_reader(
                    sources[position], schema, handle_unicode_errors="surrogateescape"
                )
        problems[position] = _MISFIT
        return {}

    sources = list(map(BytesIO, bodies))
    records = map_all(fastavro.schemaless_reader, sources, reread, repeat(schema))
    # Avro has no end mark, so bytes left over are the only sign of some damage.
    if any(leftovers := list(map(BytesIO.read, sources))):
        problems.update((row, _MISFIT) for row, leftover in enumerate(leftovers) if leftover)
    return records


def _record(name: str, layout: Layout) -> dict[str, Any]:
    def type_of(key: str) -> Any:
        inner = layout[key]
        return _TYPES[inner] if isinstance(inner, str) else _record(f"{name}_{key}", inner)

    fields = [{"name": key, "type": ["null", type_of(key)], "default": None} for key in layout]
    return {"type": "record", "name": name, "namespace": "sketchwood", "fields": fields}

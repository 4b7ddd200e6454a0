"""The elements of a list in Avro and Protobuf, each read by the schema that its record was written with."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import Message

from sketchwood.schemas.stream import WHOLE_RECORD
from sketchwood.workers.input.records.formats.avro import Avro
from sketchwood.workers.input.records.formats.avro_types import restorer
from sketchwood.workers.input.records.formats.base import WHOLE, Parse
from sketchwood.workers.input.records.formats.protobuf import Protobuf
from sketchwood.workers.input.records.raw import Mixed, Raw, python_values
from sketchwood.workers.input.records.registry import Registry
from sketchwood.workers.input.records.shape import Shape
from sketchwood.workers.input.shaping.explode import ITSELF, Elements

_ReadElements = Callable[[list[Any], dict[int, str]], Mapping[str, Raw]]


class _Listed(NamedTuple):
    """A record's list, and what reads the elements of its schema."""

    elements: list[Any]
    read: _ReadElements


def schema_list_reader(
    record_format: str, registry: Registry, path: str, paths: list[str], has_values: bool
) -> Callable[[Sequence[bytes], dict[int, str]], Elements]:
    path = WHOLE if path == WHOLE_RECORD else path
    base: Any = Avro if record_format == "avro" else Protobuf

    class ListFormat(base):  # type: ignore[misc]
        def body_parser(self, schema: Any, _: Sequence[str]) -> Parse:
            if base is Avro:
                read = _avro_reader(schema, path, paths, has_values)
            else:
                read = partial(_read_messages, super().body_parser, paths)
            return partial(_listed, super().body_parser(schema, [path]), read)

    return partial(_read, ListFormat(registry).parser([path]), paths)


def _listed(parse: Parse, read: _ReadElements, bodies: Sequence[bytes], problems: dict[int, str]) -> Any:
    ((path, column),) = parse(bodies, problems).items()
    lists = (v if isinstance(v, list) else [] if v is None else [v] for v in python_values(column))
    return {path: [_Listed(elements, read) for elements in lists]}


def _read(parse: Parse, paths: list[str], payloads: Sequence[bytes], unreadable: dict[int, str]) -> Elements:
    (column,) = parse(payloads, unreadable).values()
    listed: list[_Listed | None] = python_values(column)
    counts = np.array([len(each.elements) if each else 0 for each in listed], np.int64)
    parts, rows, problems = [], [], dict[int, str]()
    for read in {each.read for each in listed if each}:
        own = [each if each and each.read is read else None for each in listed]
        found: dict[int, str] = {}
        parts.append(read(list(chain.from_iterable(each.elements for each in own if each)), found))
        rows.append(np.flatnonzero(np.repeat(list(map(bool, own)), counts)))
        problems |= {int(rows[-1][row]): reason for row, reason in found.items()}
    columns = {path: Mixed.of([part[path] for part in parts], rows, int(counts.sum())) for path in paths}
    return Elements(counts, columns, problems)


def _avro_reader(schema: Any, path: str, paths: list[str], has_values: bool) -> _ReadElements:
    named = schema.get("__named_schemas", {}) if isinstance(schema, dict) else {}
    items = list(_item_schemas(schema, path, named))
    holder = {"type": "record", "fields": [{"name": ITSELF, "type": items}], "__named_schemas": named}
    restorers = {each: restorer(holder, each if has_values else f"{ITSELF}.{each}") for each in paths}
    shape = Shape(paths)

    def read(elements: list[Any], problems: dict[int, str]) -> dict[str, Raw]:
        columns = shape.read_objects([{ITSELF: e} for e in elements] if has_values else elements, problems)
        return {each: restore(columns[each]) for each, restore in restorers.items()}

    return read


def _item_schemas(schema: Any, path: str, named: Mapping[str, Any]) -> Iterator[Any]:
    schema = named.get(schema, {"type": schema}) if isinstance(schema, str) else schema
    name, _, rest = path.partition(".")
    if isinstance(schema, list):
        yield from (item for branch in schema for item in _item_schemas(branch, path, named))
    elif not path:
        yield schema.get("items", schema)
    else:
        for field in schema.get("fields", ()):
            yield from _item_schemas(field["type"], rest, named) if field["name"] == name else ()


def _read_messages(
    parser_of: Callable[[Any, list[str]], Parse],
    paths: list[str],
    elements: list[Any],
    problems: dict[int, str],
) -> Mapping[str, Raw]:
    if elements and isinstance(elements[0], Message):
        return parser_of(type(elements[0]), paths)([each.SerializeToString() for each in elements], problems)
    return {path: elements if path == ITSELF else [None] * len(elements) for path in paths}

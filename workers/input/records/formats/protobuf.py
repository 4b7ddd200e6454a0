"""Protobuf. Message classes are built from the registry's schemas, so nothing needs compiling."""

from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from itertools import compress, count, repeat
from operator import attrgetter, not_
from typing import Any

import pyarrow as pa
from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.common.protobuf import _init_pool, _is_builtin, protobuf_to_decimal
from confluent_kafka.schema_registry.common.serde import SchemaId
from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

from sketchwood.workers.input.records.formats.base import Layout, Parse, Write
from sketchwood.workers.input.records.formats.framed import Framed, check_names
from sketchwood.workers.input.records.map_all import map_all
from sketchwood.workers.input.records.raw import Raw
from sketchwood.workers.input.records.registry import RegistryUnavailableError
from sketchwood.workers.input.records.rows import Problems

_TYPES = {
    "text": FieldDescriptorProto.TYPE_STRING,
    "number": FieldDescriptorProto.TYPE_DOUBLE,
    "integer": FieldDescriptorProto.TYPE_INT64,
    "boolean": FieldDescriptorProto.TYPE_BOOL,
}
_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
# Messages that stand for one value.
_VALUE_OF: dict[str, Any] = {
    **{f"google.protobuf.{kind}Value": attrgetter("value") for kind in _WRAPPED},
    "google.protobuf.Timestamp": lambda time: time.ToJsonString(),
    "google.type.Date": lambda date: f"{date.year:04}-{date.month:02}-{date.day:02}",
    "confluent.type.Decimal": protobuf_to_decimal,
}
_DEPTH = 4


class Protobuf(Framed[Any]):
    kind = "PROTOBUF"
    schema_form = "serialized"
    usual_frame_size = 6

    def compile(self, schema: Schema, frame: SchemaId) -> Any:
        pool = DescriptorPool()
        _init_pool(pool)
        for name, needed in dict(self.registry.references(schema, self.schema_form)).items():
            if not _is_builtin(name):
                pool.Add(_file(name, needed))
        file = _file("record.proto", schema)
        pool.Add(file)
        names, messages = [file.package], file.message_type
        for index in frame.message_indexes or ():
            names.append(messages[index].name)
            messages = messages[index].nested_type
        return GetMessageClass(pool.FindMessageTypeByName(".".join(filter(None, names))))

    def body_parser(self, schema: Any, paths: Sequence[str]) -> Parse:
        floats = [path for path in paths if _is_float32(schema.DESCRIPTOR, path)]

        def parse(bodies: Sequence[bytes], problems: Problems) -> dict[str, Raw]:
            def reject(position: int, _: Exception) -> Any:
                problems[position] = "not Protobuf: the bytes do not fit their schema"
                return schema()

            messages = map_all(schema.FromString, bodies, reject)
            columns: dict[str, Raw] = {path: _column(messages, schema.DESCRIPTOR, path) for path in paths}
            return columns | {path: pa.array(columns[path], pa.float32()) for path in floats}

        return parse

    def paths_of(self, schema: Any, bodies: Sequence[bytes]) -> list[str]:
        return list(_paths(schema.DESCRIPTOR, _DEPTH))

    def writer(self, layout: Layout, subject: str) -> Write:
        check_names(layout, self.kind)
        # In proto2 every field can be absent, which keeps a missing value apart from zero.
        file = FileDescriptorProto(name="record.proto", package="sketchwood", syntax="proto2")
        _describe(file.message_type.add(name="Record"), ".sketchwood.Record", layout)
        frame = self.frame_for(subject, b64encode(file.SerializeToString()).decode())
        pool = DescriptorPool()
        pool.Add(file)
        record = GetMessageClass(pool.FindMessageTypeByName("sketchwood.Record"))
        return lambda row: frame + record(**row).SerializeToString()


def _file(name: str, schema: Schema) -> FileDescriptorProto:
    if ";" in (text := str(schema.schema_str)) or "{" in text:  # source, where a descriptor was asked for
        raise RegistryUnavailableError(
            "the schema registry gives Protobuf schemas as text alone, and so the records cannot be read. "
            "It must honour ?format=serialized, as Confluent's does from 7.8 and Redpanda's from 25.2."
        )
    file = FileDescriptorProto.FromString(b64decode(text))
    file.name = name
    return file


def _first_field(descriptor: Any, path: str) -> tuple[Any, str]:
    """The field that a path starts with, if there is one, and the rest of the path."""
    name, _, rest = path.partition(".")
    return descriptor.fields_by_name.get(name) or descriptor.fields_by_camelcase_name.get(name), rest


def _is_float32(descriptor: Any, path: str) -> bool:
    field, rest = _first_field(descriptor, path)
    if field is None:
        return False
    if (inner := field.message_type) is None:
        return field.type == field.TYPE_FLOAT and not (rest or field.is_repeated)
    if field.is_repeated:
        is_entry = bool(rest) and inner.GetOptions().map_entry
        return is_entry and inner.fields_by_name["value"].type == field.TYPE_FLOAT
    return _is_float32(inner, rest) if rest else inner.full_name == "google.protobuf.FloatValue"


def _column(messages: list[Any], descriptor: Any, path: str) -> list[Any]:
    field, rest = _first_field(descriptor, path)
    if field is None or not messages or (rest and field.message_type is None):
        return [None] * len(messages)
    values: list[Any] = list(map(attrgetter(field.name), messages))
    if field.is_repeated:
        is_map = field.message_type is not None and field.message_type.GetOptions().map_entry
        return [entries.get(rest) for entries in values] if is_map and rest else list(map(list, values))
    if field.message_type is None and field.enum_type is None and not field.has_default_value:
        doubtful = [] if all(values) else list(compress(count(), map(not_, values)))  # absent reads as 0
    else:
        doubtful = list(range(len(values)))
    if rest:
        values = _column(values, field.message_type, rest)
    elif field.enum_type is not None:
        values = list(map({v.number: v.name for v in field.enum_type.values}.get, values, values))
    elif field.message_type is not None and (value_of := _VALUE_OF.get(field.message_type.full_name)):
        values = map_all(value_of, values, lambda row, _: values[row])
    if field.has_presence:
        present = map(type(messages[0]).HasField, map(messages.__getitem__, doubtful), repeat(field.name))
        for row in compress(doubtful, map(not_, present)):
            values[row] = None
    return values


def _paths(descriptor: Any, depth: int) -> Iterator[str]:
    for field in descriptor.fields:
        if field.is_repeated:
            continue
        if field.message_type is None or field.message_type.full_name in _VALUE_OF:
            yield field.name
        elif depth:
            yield from (f"{field.name}.{path}" for path in _paths(field.message_type, depth - 1))


def _describe(message: DescriptorProto, full_name: str, layout: Layout) -> None:
    for number, (name, inner) in enumerate(layout.items(), 1):
        field = message.field.add(name=name, number=number, label=FieldDescriptorProto.LABEL_OPTIONAL)
        if isinstance(inner, str):
            field.type = _TYPES[inner]
        else:
            field.type, field.type_name = FieldDescriptorProto.TYPE_MESSAGE, f"{full_name}.Part{number}"
            _describe(message.nested_type.add(name=f"Part{number}"), field.type_name, inner)

"""Reads and checks the pipeline file."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from sketchwood.schemas.definitions import (
    Definition,
    ModelDefinition,
    RollupDefinition,
    StreamUser,
    users_for,
)
from sketchwood.schemas.errors import SketchwoodError, unknown
from sketchwood.schemas.model import MODEL_KEYS, LateLabels, Model
from sketchwood.schemas.settings import NOT_KEYS, FieldUse, Settings
from sketchwood.schemas.shaping import with_condition, with_derived
from sketchwood.schemas.standing_query import StandingQuery
from sketchwood.schemas.stream import Stream

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")
_TOPIC = re.compile(r"[A-Za-z0-9_.-]{1,249}")

S = TypeVar("S", bound=Settings)


@dataclass(frozen=True)
class Pipeline:
    name: str
    streams: Mapping[str, Stream]
    models: Mapping[str, Model]
    queries: Mapping[str, StandingQuery]
    folder: str = ""  # where relative paths begin

    @cached_property
    def definitions(self) -> tuple[Definition, ...]:
        rollups = [RollupDefinition(s, rollup) for s in self.streams.values() for rollup in s.rollups]
        models = [_define(model, self.streams, self.name) for model in self.models.values()]
        return (*rollups, *(replace(model, folder=self.folder) for model in models))

    def stream(self, name: str) -> Stream:
        if name not in self.streams:
            raise SketchwoodError(unknown("stream", name, self.streams))
        return self.streams[name]

    def definitions_of(self, stream: str) -> list[Definition]:
        return [definition for definition in self.definitions if definition.stream.name == stream]

    def users_of(self, stream: str) -> list[StreamUser]:
        """What takes a stream's records. A model with late labels takes them through its join."""
        return [user for d in self.definitions for user in users_for(d) if user.stream.name == stream]

    def rollups_of(self, stream: str) -> list[RollupDefinition]:
        return [d for d in self.definitions_of(stream) if isinstance(d, RollupDefinition)]

    def model(self, name: str) -> ModelDefinition:
        for definition in self.definitions:
            if isinstance(definition, ModelDefinition) and definition.model.name == name:
                return definition
        raise SketchwoodError(unknown("model", name, self.models))


class _File(Settings, frozen=True, kw_only=True):
    name: str
    streams: dict[str, dict[str, Any]]
    models: dict[str, dict[str, Any]] = {}  # noqa: RUF012 - msgspec copies it
    queries: dict[str, dict[str, Any]] = {}  # noqa: RUF012


def load_pipeline(path: Path | str) -> Pipeline:
    try:
        pipeline = parse_pipeline(Path(path).read_text(encoding="utf-8-sig"))
        return replace(pipeline, folder=str(Path(path).absolute().parent))
    except OSError as error:
        raise SketchwoodError(f"{path}: {error.strerror}") from error
    except (SketchwoodError, UnicodeDecodeError) as error:
        raise SketchwoodError(f"{path}: {error}") from error


def parse_pipeline(text: str) -> Pipeline:
    try:
        file = _read(tomllib.loads(text), _File, "")
    except tomllib.TOMLDecodeError as error:
        raise SketchwoodError(f"not valid TOML: {error}") from error
    _check_name(file.name, "name")
    if not file.streams:
        raise SketchwoodError("streams: there are none. Add a [streams.NAME] table.")
    streams = {name: _read_stream(name, table) for name, table in file.streams.items()}
    models = {name: _read_model(name, table, streams) for name, table in file.models.items()}
    for name, model in models.items():
        streams[model.stream] = with_condition(streams[model.stream], model.where, f"models.{name}")
    queries = {name: _read_query(name, table, streams) for name, table in file.queries.items()}
    pipeline = Pipeline(file.name, streams, models, queries)
    first_with_id: dict[bytes, Definition] = {}
    for definition in pipeline.definitions:
        if (first := first_with_id.setdefault(definition.id, definition)) is not definition:
            raise SketchwoodError(f"{first}: this rollup is defined twice. Remove one of them.")
    return pipeline


def _read_stream(name: str, table: dict[str, Any]) -> Stream:
    where = f"streams.{name}"
    _check_name(name, where)
    if "name" in table:
        raise _error(where, 'no key "name". A stream is named by its table. Did you mean "topic"?')
    if "expressions" in table:
        raise _error(where, 'no key "expressions". Did you mean "derive"?')
    stream = _read({"topic": name, **table, "name": name}, Stream, where)
    _check_topic(stream.topic, f"{where}.topic")
    stream = with_condition(with_derived(stream, where), stream.where, where)
    if stream.unique:
        _check_uses([FieldUse("unique.field", stream.unique.field, ("text", "integer"))], stream, where)
    for index, rollup in enumerate(stream.rollups):
        stream = with_condition(stream, rollup.where, f"{where}.rollups[{index}]")
        _check_uses(rollup.uses(), stream, f"{where}.rollups[{index}]")
    return stream


def _read_model(name: str, table: dict[str, Any], streams: Mapping[str, Stream]) -> Model:
    where = f"models.{name}"
    _check_name(name, where)
    own = {key: value for key, value in table.items() if key in MODEL_KEYS}
    parameters = {key: value for key, value in table.items() if key not in MODEL_KEYS}
    model = _read({**own, "name": name, "parameters": parameters}, Model, where)
    if model.stream not in streams:
        raise SketchwoodError(f"{where}.stream: {unknown('stream', model.stream, streams)}")
    if model.labels is not None:
        _check_labels(model, model.labels, streams, where)
    _check_uses(model.uses(), _define(model, streams, "").stream, where)
    if model.output is not None:
        _check_topic(model.output, f"{where}.output")
        if model.output == streams[model.stream].topic:
            problem = f'the model reads "{model.output}", and would decide on its own decisions for ever.'
            raise _error(f"{where}.output", f"{problem} Name another topic.")
    return model


def _read_query(name: str, table: dict[str, Any], streams: Mapping[str, Stream]) -> StandingQuery:
    where = f"queries.{name}"
    _check_name(name, where)
    if "name" in table:
        raise _error(where, 'no key "name". A query is named by its table.')
    query = _read({**table, "name": name}, StandingQuery, where)
    if query.output is not None:
        _check_topic(query.output, f"{where}.output")
        if any(stream.topic == query.output for stream in streams.values()):
            raise _error(
                f"{where}.output", f'"{query.output}" is an input of the pipeline. Name another topic.'
            )
    return query


def _check_labels(model: Model, labels: LateLabels, streams: Mapping[str, Stream], where: str) -> None:
    if labels.stream not in streams:
        raise _error(f"{where}.labels.stream", unknown("stream", labels.stream, streams))
    rows = streams[model.stream]
    _check_uses([FieldUse("id", str(model.id), ("text", "integer"))], rows, where)
    same_id = FieldUse("labels.id", labels.id or str(model.id), (rows.fields[str(model.id)],))
    outcome = FieldUse("label" if model.label else "target", str(model.outcome))
    _check_uses([outcome, same_id], streams[labels.stream], where)


def _define(model: Model, streams: Mapping[str, Stream], pipeline: str) -> ModelDefinition:
    rows = streams[model.stream]
    if model.labels is None or model.outcome is None:
        return ModelDefinition(rows, model, pipeline)
    labels = streams[model.labels.stream]
    joined = msgspec.structs.replace(
        rows, fields={**rows.fields, model.outcome: labels.fields[model.outcome]}
    )
    return ModelDefinition(joined, model, pipeline, labels)


def _read(table: dict[str, Any], settings: type[S], where: str) -> S:
    try:
        _check_spelling(table, inspect.type_info(settings), where)
        return msgspec.convert(table, settings, dec_hook=lambda kind, value: kind.parse(value))
    except msgspec.ValidationError as error:
        message, _, path = str(error).partition(" - at `$")
        message = message.replace("Object missing required field", "missing key")
        raise _error(where + path.rstrip("`"), message) from error


def _check_spelling(value: object, expected: inspect.Type, where: str) -> None:
    """msgspec refuses unknown keys and choices too, but suggests nothing."""
    match expected, value:
        case inspect.StructType(fields=fields), dict(table):
            types = {field.encode_name: field.type for field in fields}
            for key, item in table.items():
                if key not in types:
                    raise _error(where, unknown("key", key, (each for each in types if each not in NOT_KEYS)))
                _check_spelling(item, types[key], f"{where}.{key}")
        case inspect.DictType(value_type=item_type), dict(table):
            for key, item in table.items():
                _check_spelling(item, item_type, f"{where}.{key}")
        case inspect.VarTupleType(item_type=item_type), list(items):
            for index, item in enumerate(items):
                _check_spelling(item, item_type, f"{where}[{index}]")
        case inspect.UnionType(types=choices), _:
            for choice in choices:
                _check_spelling(value, choice, where)
        case inspect.LiteralType(values=values), str(text) if text not in values:
            raise _error(where, unknown("choice", text, map(str, values)))


def _check_uses(uses: Iterable[FieldUse], stream: Stream, where: str) -> None:
    for setting, field, types in uses:
        if field not in stream.fields:
            raise _error(f"{where}.{setting}", unknown("field", field, stream.fields))
        if stream.fields[field] not in types:
            problem = f'"{field}" is {stream.fields[field]}, and {" or ".join(types)} is needed here.'
            raise _error(f"{where}.{setting}", problem)


def _check_name(name: str, where: str) -> None:
    if not _NAME.fullmatch(name):
        raise _error(where, f'"{name}" cannot be a name. Use up to 100 letters, digits, "_", "-" and ".".')


def _check_topic(topic: str, where: str) -> None:
    if not _TOPIC.fullmatch(topic):
        raise _error(where, f'"{topic}" cannot be a Kafka topic. Use letters, digits, "_", "-" and ".".')


def _error(where: str, message: str) -> SketchwoodError:
    return SketchwoodError(f"{where.lstrip('.')}: {message}" if where else message)

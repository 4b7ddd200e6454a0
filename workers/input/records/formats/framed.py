"""Formats whose payloads start with the id of their schema in the registry."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from io import BytesIO
from operator import itemgetter
from typing import ClassVar, Generic, TypeVar

from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.common.serde import SchemaId

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.text import printable
from sketchwood.workers.input.records.formats.base import Layout, Parse
from sketchwood.workers.input.records.raw import Mixed, Raw
from sketchwood.workers.input.records.registry import Registry, RegistryUnavailableError
from sketchwood.workers.input.records.rows import Problems

Compiled = TypeVar("Compiled")


class Framed(ABC, Generic[Compiled]):
    """Each record is read by the schema that it was written with, so schemas may change midstream."""

    kind: ClassVar[str]  # as the registry calls it
    schema_form: ClassVar[str | None] = None
    usual_frame_size: ClassVar[int]

    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.schema_for = lru_cache(1024)(self._fetch)

    @abstractmethod
    def compile(self, schema: Schema, frame: SchemaId) -> Compiled: ...

    @abstractmethod
    def body_parser(self, schema: Compiled, paths: Sequence[str]) -> Parse: ...

    @abstractmethod
    def paths_of(self, schema: Compiled, bodies: Sequence[bytes]) -> list[str]: ...

    def parser(self, paths: Sequence[str]) -> Parse:
        parser_for = lru_cache(1024)(lambda frame: self.body_parser(self.schema_for(frame), paths))

        def parse(payloads: Sequence[bytes], problems: Problems) -> Mapping[str, Raw]:
            parts = []
            for frame, rows, bodies in self._by_schema(payloads, problems):
                found: Problems = {}
                parts.append((rows, parser_for(frame)(bodies, found)))
                problems.update((rows[row], reason) for row, reason in found.items())
            return _interleaved(parts, paths, len(payloads))

        return parse

    def paths_in(self, payloads: Sequence[bytes]) -> list[str]:
        groups = self._by_schema(payloads, {})
        paths = (p for frame, _, bodies in groups for p in self.paths_of(self.schema_for(frame), bodies))
        return list(dict.fromkeys(paths))

    def frame_for(self, subject: str, schema_text: str) -> bytes:
        id = self.registry.register(subject, schema_text, self.kind)
        return SchemaId(self.kind, id, message_indexes=[0] if self.kind == "PROTOBUF" else None).id_to_bytes()

    def _by_schema(
        self, payloads: Sequence[bytes], problems: Problems
    ) -> Iterator[tuple[bytes, Sequence[int], list[bytes]]]:
        for frame, rows in self._by_frame(payloads).items():
            try:
                self.schema_for(frame)
            except RegistryUnavailableError:
                raise
            except Exception as error:  # the libraries raise all sorts for a schema that they cannot use
                problems.update(dict.fromkeys(rows, printable(f"not {self.kind.title()}: {error}")))
                continue
            chosen = payloads if len(rows) == len(payloads) else map(payloads.__getitem__, rows)
            yield frame, rows, list(map(itemgetter(slice(len(frame), None)), chosen))

    def _by_frame(self, payloads: Sequence[bytes]) -> Mapping[bytes, Sequence[int]]:
        starts = list(map(itemgetter(slice(self.usual_frame_size)), payloads))
        frames = {start for start in set(starts) if self._frame_of(start) == start}
        if len(frames) == 1 and starts.count(frame := next(iter(frames))) == len(starts):
            return {frame: range(len(starts))}
        groups: dict[bytes, list[int]] = {}
        for row, start in enumerate(starts):
            groups.setdefault(start if start in frames else self._frame_of(payloads[row]), []).append(row)
        return groups

    def _frame_of(self, payload: bytes) -> bytes:
        """Empty if there is none."""
        try:
            return payload[: SchemaId(self.kind).from_bytes(BytesIO(payload)).tell()]
        except Exception:
            return b""

    def _fetch(self, frame: bytes) -> Compiled:
        if not frame:
            raise ValueError("it does not start with a schema's id")
        parsed = SchemaId(self.kind)
        parsed.from_bytes(BytesIO(frame))
        id = str(parsed.guid) if parsed.id is None else parsed.id
        if isinstance(id, int) and id >= 2**31:  # a registry would answer "bad request", not "not found"
            raise ValueError(f"the registry has no schema {id}")
        schema = self.registry.schema(id, self.schema_form)
        if (schema.schema_type or "AVRO") != self.kind:
            raise ValueError(f"schema {id} is {schema.schema_type or 'AVRO'}")
        return self.compile(schema, parsed)


def _interleaved(
    parts: list[tuple[Sequence[int], Mapping[str, Raw]]], paths: Sequence[str], count: int
) -> Mapping[str, Raw]:
    if len(parts) == 1 and len(parts[0][0]) == count:
        return parts[0][1]
    rows = [part_rows for part_rows, _ in parts]
    return {path: Mixed.of([part[path] for _, part in parts], rows, count) for path in paths}


def check_names(layout: Layout, kind: str) -> None:
    for name, inner in layout.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise SketchwoodError(
                f'"{name}" cannot be a name in {kind.title()}, which allows letters, digits and "_". '
                'Rename the field: the column "Unit Price" is found as unit_price too.'
            )
        if not isinstance(inner, str):
            check_names(inner, kind)

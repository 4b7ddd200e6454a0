"""Writes rows as Kafka records from which a decoder reads the very same values."""

from collections.abc import Iterator, Mapping
from itertools import repeat
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sketchwood.schemas.batch import SIBLING, Batch
from sketchwood.schemas.settings import FieldType
from sketchwood.schemas.stream import HEADERS, KEY, WHOLE_RECORD, Stream, is_outside_value
from sketchwood.workers.input.records.formats import format_named
from sketchwood.workers.input.records.formats.base import Format, Layout
from sketchwood.workers.input.records.keys import write_keys
from sketchwood.workers.input.records.registry import Registry
from sketchwood.workers.input.records.rows import declared_column
from sketchwood.workers.input.shaping.explode import SIBLING_HEADER, Exploder

Headers = list[tuple[str, bytes | None]]


class Encoder:
    def __init__(self, stream: Stream, registry: Registry | None = None, key: str | None = None) -> None:
        """`key` names the field whose text becomes the record's key, unless the stream reads from keys."""
        self._stream = stream
        declared, inputs = stream.declared, stream.inputs
        exploder = Exploder(stream) if stream.explode else None
        inputs = {field: exploder.written_path(field) for field in inputs} if exploder else inputs
        # Of fields that share a path, text keeps the most.
        by_loss = sorted(inputs, key=lambda f: (declared.get(f) != "text", f not in declared))
        chosen = {inputs[field]: field for field in reversed(by_loss)}
        self._field_at = {path: chosen[path] for path in inputs.values()}
        types: dict[str, FieldType] = {p: declared.get(f, "text") for p, f in self._field_at.items()}
        in_value = {path: kind for path, kind in types.items() if not is_outside_value(path)}
        in_key = {p.removeprefix(f"{KEY}."): kind for p, kind in types.items() if p.startswith(f"{KEY}.")}
        record_format = format_named(stream.format, registry)
        # A schema of ours has a record in the place of the list, which is read as a list of one.
        listed = stream.explode if stream.format in ("json", "msgpack") else None
        self._value = _Part(record_format, in_value, "", f"{stream.topic}-value", listed)
        self._key = _Part(record_format, in_key, f"{KEY}.", f"{stream.topic}-key") if in_key else None
        self._key_field = self._field_at.get(KEY, key)

    def encode(self, batch: Batch) -> Iterator[tuple[bytes | None, bytes, Headers | None]]:
        """Each row's key, value and headers."""
        columns = {path: self._column(batch, field) for path, field in self._field_at.items()}
        keys: Any = repeat(None)
        if self._key:
            keys = self._key.write(columns, len(batch))
        elif self._key_field:
            keys = write_keys(self._column(batch, self._key_field), self._stream.key_format)
        named = [
            zip(repeat(path.removeprefix(HEADERS)), write_keys(column, None))
            for path, column in columns.items()
            if path.startswith(HEADERS)
        ]
        if self._stream.explode and batch.columns[SIBLING].to_numpy().any():
            named.append(zip(repeat(SIBLING_HEADER), write_keys(batch.columns[SIBLING], None)))
        headers: Any = map(list, zip(*named, strict=True)) if named else repeat(None)
        return zip(keys, self._value.write(columns, len(batch)), headers, strict=False)

    def _column(self, batch: Batch, field: str) -> pa.Array:
        if field in self._stream.fields:
            is_replaced = field in self._stream.derive and field in self._stream.declared
            return batch.columns[declared_column(field) if is_replaced else field]
        # ISO 8601 with a zone is the one spelling that every stream's settings read alike.
        spaced = pa.array(batch.times, pa.timestamp("us")).cast(pa.string())
        return pc.binary_join_element_wise(pc.binary_replace_slice(spaced, 10, 11, "T"), "Z", "")


class _Part:
    """A record's value or key."""

    def __init__(
        self,
        record_format: Format,
        types: Mapping[str, FieldType],
        prefix: str,
        subject: str,
        listed: str | None = None,
    ) -> None:
        self._layout = _nested(types)
        self._prefix, self._listed = prefix, listed
        self._write = record_format.writer(self._layout, subject)

    def write(self, columns: Mapping[str, pa.Array], count: int) -> Iterator[bytes]:
        records: Iterator[Any] = _objects(self._layout, self._prefix, columns, count, self._listed)
        lists: Iterator[Any] = zip(records)
        return map(self._write, lists if self._listed == WHOLE_RECORD else records)


def _nested(types: Mapping[str, FieldType]) -> Layout:
    layout: dict[str, Any] = {}
    for path, kind in types.items():
        head, dot, rest = path.partition(".")
        if dot and head not in types:
            layout.setdefault(head, {})[rest] = kind
        else:
            layout[path] = kind
    return layout | {key: _nested(inner) for key, inner in layout.items() if isinstance(inner, dict)}


def _objects(
    layout: Layout, prefix: str, columns: Mapping[str, pa.Array], count: int, listed: str | None
) -> Iterator[Any]:
    values: list[Any] = [
        columns[prefix + key].to_pylist()
        if isinstance(inner, str)
        else _objects(inner, f"{prefix}{key}.", columns, count, listed)
        for key, inner in layout.items()
    ]
    values = [zip(each) if prefix + key == listed else each for key, each in zip(layout, values, strict=True)]
    rows = zip(*values, strict=True) if values else repeat((), count)
    return map(dict, map(zip, repeat(tuple(layout)), rows))

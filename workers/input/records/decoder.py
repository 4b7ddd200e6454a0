"""Decodes consecutive Kafka records of one partition into a batch."""

from collections.abc import Sequence
from itertools import chain, compress, repeat
from operator import is_not, itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketchwood.schemas.batch import Decoded, Record, Rejected
from sketchwood.schemas.dead_letters import COPY_HEADER, copy_in
from sketchwood.schemas.stream import HEADERS, KEY, Stream, is_outside_value
from sketchwood.workers.input.records.epochs import LATEST
from sketchwood.workers.input.records.formats import format_named
from sketchwood.workers.input.records.formats.base import WHOLE
from sketchwood.workers.input.records.keys import binary_advice, read_keys
from sketchwood.workers.input.records.raw import Mixed, Raw
from sketchwood.workers.input.records.registry import Registry
from sketchwood.workers.input.records.rows import Incidental, Problems, RowReader
from sketchwood.workers.input.shaping.explode import SIBLING_HEADER, Exploder
from sketchwood.workers.input.shaping.lists import list_reader
from sketchwood.workers.input.shaping.second_look import forgiving_parser

_VALUE_SCHEMA, _KEY_SCHEMA = "__value_schema_id", "__key_schema_id"


class Decoder:
    """Each record is accepted or rejected independently of the others. Only a registry outage raises."""

    def __init__(self, stream: Stream, registry: Registry | None = None) -> None:
        of_keys = format_named(stream.format, registry and registry.for_subject(f"{stream.topic}-key"))
        registry = registry and registry.for_subject(f"{stream.topic}-value")
        self._stream = stream
        self._inputs = stream.inputs
        self._rows = RowReader(stream)
        self._exploder = exploder = Exploder(stream) if stream.explode else None
        if exploder:
            self._inputs = exploder.in_record
            self._read_lists = list_reader(stream.format, registry, exploder, exploder.list_path)
        paths = self._inputs.values()
        record_format = format_named(stream.format, registry)
        in_value = [path for path in paths if not is_outside_value(path)]
        deciding = [stream.inputs[field] for field in stream.deciding if field in stream.inputs]
        may_filter = stream.where and not exploder
        parse_values = forgiving_parser(record_format, in_value, deciding if may_filter else None)
        self._parse_values = parse_values if in_value or not exploder else None
        self._keys_decide = any(path.partition(".")[0] == KEY for path in deciding)
        key_paths = [path.removeprefix(f"{KEY}.") for path in paths if path.startswith(f"{KEY}.")]
        self._parse_keys = of_keys.parser(key_paths) if key_paths else None
        is_framed = stream.format == "avro" and not stream.key_format
        self._parse_whole_keys = of_keys.parser([WHOLE]) if is_framed else None
        self._header_paths = [path for path in paths if path.startswith(HEADERS)]

    @property
    def never_seen(self) -> list[str]:
        """Fields that have had no value in any record so far. After many records, suspect a typo."""
        return sorted(self._rows.never_seen)

    def decode(self, records: Sequence[Record]) -> Decoded:
        payloads = _each(records, "value")
        offsets = _offsets(records)
        positions: Sequence[int] = range(len(records))
        tombstones: list[int] = []
        if not all(payloads):
            live = np.fromiter(map(is_not, payloads, repeat(None)), np.bool_, len(payloads))
            records, payloads = (
                list(compress(records, live.tobytes())),
                list(compress(payloads, live.tobytes())),
            )
            positions, tombstones, offsets = (
                np.flatnonzero(live).tolist(),
                offsets[~live].tolist(),
                offsets[live],
            )

        problems: Problems = {}
        headers = _Headers(records)
        outside = self._from_keys(records, headers, problems)
        outside |= {path: headers.column(path.removeprefix(HEADERS)) for path in self._header_paths}
        times = None if self._stream.time else _timestamps(records, problems)
        payloads = headers.framed(payloads, _VALUE_SCHEMA)
        in_values: Problems = {}
        by_path = {**(self._parse_values(payloads, in_values) if self._parse_values else {}), **outside}
        for row, reason in in_values.items():
            problems[row] = problems.get(row, reason) if isinstance(reason, Incidental) else reason
        raw = {field: by_path[path] for field, path in self._inputs.items()}
        filtered: list[int] = []
        elements: dict[int, list[int]] = {}
        if self._exploder is None:
            batch = self._rows.read(raw, offsets, problems, times, filtered=filtered)
        else:
            unlisted: Problems = {}
            lists = self._read_lists(payloads, unlisted)
            rows = self._exploder.rows(lists, raw, unlisted | problems, keep_empty=False)
            for record, sibling in headers.found(SIBLING_HEADER):
                start, stop = np.searchsorted(rows.records, [record, record + 1])
                rows.siblings[start:stop] += int(sibling[:9]) if sibling.isdigit() else 0
            batch = rows.read(self._rows, offsets, times, filtered)
            problems = {}
            for row in sorted(rows.problems):
                record, element = int(rows.records[row]), int(rows.elements[row])
                problems.setdefault(record, rows.reason(row, self._exploder.list_path))
                if element >= 0:
                    elements.setdefault(int(offsets[record]), []).append(element)
        rejected = [Rejected(positions[row], problems[row]) for row in sorted(problems)]
        copies = {int(offsets[row]): copy_in(value) for row, value in headers.found(COPY_HEADER)}
        return Decoded(batch, rejected, tombstones, copies, filtered, elements)

    def _from_keys(
        self, records: Sequence[Record], headers: "_Headers", problems: Problems
    ) -> dict[str, Raw]:
        wants_whole = KEY in self._inputs.values()
        if not (wants_whole or self._parse_keys):
            return {}
        keys = headers.framed([key or b"" for key in _each(records, "key")], _KEY_SCHEMA)
        columns: dict[str, Raw] = {}
        key_problems: Problems = {}
        if self._parse_keys:
            for path, raw in self._parse_keys(keys, key_problems).items():
                columns[f"{KEY}.{path}"] = raw
        elif self._parse_whole_keys:  # an Avro string or number, unless it is plain text
            framed = [key if key[:1] in (b"\0", b"\1") else b"" for key in keys]
            parsed = self._parse_whole_keys(framed, key_problems)[WHOLE]
            plain = read_keys([b"" if frame else key for key, frame in zip(keys, framed, strict=True)], None)
            is_framed = np.fromiter(map(bool, framed), np.bool_, len(keys))
            columns[KEY] = Mixed([plain, parsed], np.arange(len(keys)) + len(keys) * is_framed)
            keys = framed
        if wants_whole and KEY not in columns:
            columns[KEY] = read_keys(keys, self._stream.key_format)
        for row, reason in key_problems.items():
            if keys[row]:
                reason = f"the key is {reason}{'' if self._parse_keys else binary_advice(keys[row])}"
                problems[row] = reason if self._keys_decide else Incidental(reason)
        return columns


class _Headers:
    def __init__(self, records: Sequence[Record]) -> None:
        self._count = len(records)
        self._lists = _each(records, "headers")
        self._names = set(map(itemgetter(0), chain.from_iterable(filter(None, self._lists))))

    def column(self, name: str) -> list[bytes | None]:
        """Where a header is repeated, the last one holds."""
        if name not in self._names:
            return [None] * self._count
        return [dict(pairs).get(name) if pairs else None for pairs in self._lists]

    def found(self, name: str) -> list[tuple[int, bytes]]:
        if name not in self._names:
            return []
        return [(row, value) for row, value in enumerate(self.column(name)) if isinstance(value, bytes)]

    def framed(self, payloads: list[bytes], name: str) -> list[bytes]:
        """A schema's id may travel in a header. It is the frame that would otherwise start the payload."""
        for row, frame in self.found(name):
            payloads[row] = frame + payloads[row]
        return payloads


def framed_values(records: Sequence[Record]) -> list[bytes]:
    return _Headers(records).framed([value or b"" for value in _each(records, "value")], _VALUE_SCHEMA)


def _each(records: Sequence[Record], method: str) -> list[Any]:
    return list(map(getattr(type(records[0]), method), records)) if records else []


def _offsets(records: Sequence[Record]) -> NDArray[np.int64]:
    if records and (first := records[0].offset()) + len(records) - 1 == records[-1].offset():
        return np.arange(first, first + len(records), dtype=np.int64)
    return np.array(_each(records, "offset"), np.int64)


def _timestamps(records: Sequence[Record], problems: Problems) -> NDArray[np.int64]:
    stamps = map(type(records[0]).timestamp, records) if records else ()
    milliseconds = np.fromiter(map(itemgetter(1), stamps), np.int64, len(records))
    for row in np.flatnonzero((milliseconds < 0) | (milliseconds > LATEST // 1000)).tolist():
        problems[row] = "the record has no usable timestamp. Name a time field with `time`"
    return milliseconds * 1000

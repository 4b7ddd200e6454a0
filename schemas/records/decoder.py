"""Decodes consecutive Kafka records of one partition into a batch."""

from collections.abc import Sequence
from itertools import compress, repeat
from operator import is_not, itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketchwood.schemas.batch import Decoded, Record, Rejected
from sketchwood.schemas.records.columns import Raw
from sketchwood.schemas.records.formats import parser_for
from sketchwood.schemas.records.rows import Problems, RowReader
from sketchwood.schemas.records.times import LATEST
from sketchwood.schemas.stream import HEADERS, KEY, Stream, is_outside_value


class Decoder:
    """A record's fate and values depend on that record alone. Only a registry outage raises."""

    def __init__(self, stream: Stream, registry: Any = None) -> None:
        self._stream = stream
        self._inputs = stream.inputs
        self._rows = RowReader(stream)
        paths = self._inputs.values()
        self._values = parser_for(stream.format, [p for p in paths if not is_outside_value(p)], registry)
        key_paths = [path.removeprefix(f"{KEY}.") for path in paths if path.startswith(f"{KEY}.")]
        self._keys = parser_for(stream.format, key_paths, registry) if key_paths else None
        self._headers = [path for path in paths if path.startswith(HEADERS)]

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
        by_path = {**self._values.parse(payloads, problems), **self._outside_value(records, problems)}
        raw = {field: by_path[path] for field, path in self._inputs.items()}
        times = None if self._stream.time else _timestamps(records, problems)
        batch = self._rows.read(raw, offsets, problems, times)
        return Decoded(
            batch, [Rejected(positions[row], problems[row]) for row in sorted(problems)], tombstones
        )

    def _outside_value(self, records: Sequence[Record], problems: Problems) -> dict[str, Raw]:
        columns: dict[str, Raw] = {}
        if KEY in self._inputs.values():
            columns[KEY] = _each(records, "key")
        if self._keys:
            keys = _each(records, "key")
            key_problems: Problems = {}
            parsed = self._keys.parse([key or b"" for key in keys], key_problems)
            columns |= {f"{KEY}.{path}": column for path, column in parsed.items()}
            for row, reason in key_problems.items():
                if keys[row]:
                    problems.setdefault(row, f"the key is {reason}")
        if self._headers:
            headers = [dict(pairs or ()) for pairs in _each(records, "headers")]
            for path in self._headers:
                columns[path] = list(map(dict.get, headers, repeat(path.removeprefix(HEADERS))))
        return columns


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
        problems.setdefault(row, "the record has no usable timestamp. Name a time field with `time`")
    return milliseconds * 1000

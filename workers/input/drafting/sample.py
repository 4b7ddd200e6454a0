"""Every column of the first rows of a file, or of some records of a topic."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import msgspec
import pyarrow as pa

from sketchwood.schemas.batch import Record
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.stream import KEY, RECORD, KeyFormat
from sketchwood.workers.input.drafting.keys import numbers_in
from sketchwood.workers.input.drafting.lists import events_in
from sketchwood.workers.input.file_options import FileOptions
from sketchwood.workers.input.files import InputFile
from sketchwood.workers.input.files.folders import folder_values
from sketchwood.workers.input.files.json_table import check_is_lines
from sketchwood.workers.input.files.raw_rows import RawRows
from sketchwood.workers.input.files.tables import blocks_in, format_of
from sketchwood.workers.input.records.decoder import framed_values
from sketchwood.workers.input.records.formats import format_named
from sketchwood.workers.input.records.formats.base import WHOLE, Format
from sketchwood.workers.input.records.formats.json import UNREADABLE, parse_whole
from sketchwood.workers.input.records.map_all import map_all
from sketchwood.workers.input.records.packed import encode
from sketchwood.workers.input.records.raw import Raw, python_values
from sketchwood.workers.input.records.registry import Registry
from sketchwood.workers.input.records.rows import show

SAMPLE_ROWS = 100_000
_GLANCE = 2_000  # records that show whether there is a list to explode
_SAMPLE_BYTES = 64 << 20  # of JSON, which is held parsed


@dataclass(frozen=True)
class InputSample:
    columns: dict[str, Raw]  # by path
    rows: int
    is_everything: bool = False
    format: str = "json"
    topic: str | None = None
    caution: str | None = None  # about the topic
    has_schema: bool = False  # so that its types are sure
    names: Mapping[str, str] = field(default_factory=dict)  # by path, where it is better than the path
    notes: tuple[str, ...] = ()  # about the fields
    operation: str | None = None  # in change events, the path that says what happened to the row
    key_format: KeyFormat | None = None
    explode: str | None = None


def sample_of_file(file: InputFile, options: FileOptions) -> InputSample:
    with file.open() as content:
        if (options.format or format_of(file, content, options)) == "jsonl":
            sample = _sample_of_lines(content.text_blocks(options.encoding))
            of_folders = folder_values(file.folders, None, ()) if sample.columns else {}
            constants = {name: [value] * sample.rows for name, value in of_folders.items()}
            sample = replace(sample, columns=constants | sample.columns)
        else:
            sample = _sample_of_table(blocks_in(file, content, None, options, numeric=None))
        if not sample.columns:
            raise SketchwoodError("there are no rows with named fields to learn from.")
    return sample


def sample_of_topic(
    topic: str, records: Sequence[Record], format: str | None, registry: Registry | None
) -> InputSample:
    live = [
        (record, payload) for record, payload in zip(records, framed_values(records), strict=True) if payload
    ]
    if not live:
        raise SketchwoodError(f'topic "{topic}" has no records to learn from.')
    payloads = [payload for _, payload in live]
    framed = 2 * sum(payload[:1] in (b"\0", b"\1") for payload in payloads) > len(payloads)
    for name in [format] if format else ["json", "avro", "protobuf"] if framed else ["json", "msgpack"]:
        sample, sources = _sample_of_payloads(
            payloads, name, registry and registry.for_subject(f"{topic}-value")
        )
        if sample.columns:
            if keys := numbers_in([live[source][0].key() for source in sources], may_be_framed=framed):
                sample = replace(sample, columns=sample.columns | {KEY: keys[1]}, key_format=keys[0])
            return replace(sample, topic=topic)
    raise SketchwoodError(
        f'the records of topic "{topic}" are not {format or "of a known format"}, with named fields. '
        f"One is {show(payloads[0])}."
    )


def _sample_of_table(all_blocks: Iterator[RawRows]) -> InputSample:
    blocks, rows = [], 0
    for block in all_blocks:
        blocks.append(block)
        rows += block.size
        if rows >= SAMPLE_ROWS:
            break
    if not blocks:
        return InputSample({}, 0)
    columns = {path: _joined([block.columns[path] for block in blocks]) for path in blocks[0].columns}
    return InputSample(columns, rows, is_everything=rows < SAMPLE_ROWS, has_schema=blocks[0].has_schema)


def _sample_of_lines(blocks: Iterator[str]) -> InputSample:
    lines: list[bytes] = []
    size = 0
    for block in blocks:
        lines += filter(bytes.strip, block.encode(errors="surrogateescape").split(b"\n"))
        if len(lines) >= SAMPLE_ROWS or (size := size + len(block)) >= _SAMPLE_BYTES:
            break
    check_is_lines(lines, may_be_lists=True)
    sample, _ = _sample_of_payloads(lines, "json", None)
    return replace(sample, is_everything=sample.rows < SAMPLE_ROWS and size < _SAMPLE_BYTES)


def _sample_of_payloads(
    payloads: Sequence[bytes], name: str, registry: Registry | None
) -> tuple[InputSample, Sequence[int]]:
    """With the payload that each row is from."""
    record_format, has_schema = format_named(name, registry), name in ("avro", "protobuf")
    events = events_in(_parsed(payloads[:: len(payloads) // _GLANCE + 1], name, record_format), SAMPLE_ROWS)
    if events.explode:
        events = events_in(_parsed(payloads, name, record_format), SAMPLE_ROWS)
    if events.explode:
        record_format = format_named("json" if name == "json" else "msgpack", None)
        payloads = [json.dumps(each).encode() if name == "json" else encode(each) for each in events.objects]
    paths = record_format.paths_in(payloads)
    columns = dict(record_format.parser(paths)(payloads, {})) if paths else {}
    # A path is looked for in the element first, and so one that both have must name the record.
    inside = {
        path: path.removeprefix(f"{events.explode}.")
        for path in paths
        if path.startswith(f"{events.explode}.")
    }
    columns = {f"{RECORD}{path}" if path in inside.values() else path: raw for path, raw in columns.items()}
    sample = InputSample(
        columns,
        len(payloads),
        format=name,
        has_schema=has_schema,
        names=inside,
        notes=events.notes,
        explode=events.explode,
    )
    return sample, events.records if events.explode else range(len(payloads))


def _parsed(payloads: Sequence[bytes], name: str, record_format: Format) -> list[Any]:
    """Each record whole, or None."""
    if name == "avro":
        return python_values(record_format.parser([WHOLE])(payloads, {})[WHOLE])
    if name == "protobuf":
        return []
    return map_all(_json_or_lines if name == "json" else msgspec.msgpack.decode, payloads, lambda *_: None)


def _json_or_lines(payload: bytes) -> Any:
    try:
        return parse_whole(payload)
    except UNREADABLE:
        return [parse_whole(line) for line in payload.splitlines() if line.strip()]


def _joined(parts: list[Raw]) -> Raw:
    types = {part.type if isinstance(part, pa.Array) else None for part in parts}
    if len(types) == 1 and None not in types:
        return pa.concat_arrays(parts)
    return list(chain.from_iterable(map(python_values, parts)))

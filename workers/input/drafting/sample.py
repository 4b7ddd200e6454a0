"""Every column of the first rows of a file, or of some records of a topic."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa

from sketchwood.schemas.batch import Record
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.input.file_options import FileOptions
from sketchwood.workers.input.files import InputFile
from sketchwood.workers.input.files.tables import raw_blocks
from sketchwood.workers.input.records.decoder import framed_values
from sketchwood.workers.input.records.formats import format_named
from sketchwood.workers.input.records.raw import Raw, python_values
from sketchwood.workers.input.records.registry import Registry
from sketchwood.workers.input.records.rows import show

SAMPLE_ROWS = 100_000


@dataclass(frozen=True)
class InputSample:
    columns: dict[str, Raw]  # by path
    rows: int
    is_everything: bool = False
    format: str = "json"
    topic: str | None = None
    caution: str | None = None  # about the topic


def sample_of_file(file: InputFile, options: FileOptions) -> InputSample:
    blocks, rows = [], 0
    for block in raw_blocks(file, None, options, numeric=None):
        blocks.append(block)
        rows += block.size
        if rows >= SAMPLE_ROWS:
            break
    if not blocks or not blocks[0].columns:
        raise SketchwoodError(f"{file.name}: there are no rows with named fields to learn from.")
    columns = {path: _joined([block.columns[path] for block in blocks]) for path in blocks[0].columns}
    return InputSample(columns, rows, is_everything=rows < SAMPLE_ROWS)


def sample_of_topic(
    topic: str, records: Sequence[Record], format: str | None, registry: Registry | None
) -> InputSample:
    payloads = list(filter(None, framed_values(records)))
    if not payloads:
        raise SketchwoodError(f'topic "{topic}" has no records to learn from.')
    framed = 2 * sum(payload[:1] in (b"\0", b"\1") for payload in payloads) > len(payloads)
    for name in [format] if format else ["json", "avro", "protobuf"] if framed else ["json", "msgpack"]:
        record_format = format_named(name, registry)
        if paths := record_format.paths_in(payloads):
            columns = record_format.parser(paths)(payloads, {})
            return InputSample(dict(columns), len(payloads), format=name, topic=topic)
    raise SketchwoodError(
        f'the records of topic "{topic}" are not {format or "of a known format"}, with named fields. '
        f"One is {show(payloads[0])}."
    )


def _joined(parts: list[Raw]) -> Raw:
    types = {part.type if isinstance(part, pa.Array) else None for part in parts}
    if len(types) == 1 and None not in types:
        return pa.concat_arrays(parts)
    return list(chain.from_iterable(map(python_values, parts)))

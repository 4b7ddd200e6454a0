"""Parquet, a row group at a time and only the columns needed."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import IO

import msgspec
import pyarrow as pa

from sketchwood.workers.input.file_options import FileOptions
from sketchwood.workers.input.files.input_file import FileContent
from sketchwood.workers.input.files.raw_rows import RawRows, locate
from sketchwood.workers.input.records.raw import Raw, python_values

_ROWS = 20_000


class ParquetTable:
    def __init__(self, content: FileContent, inputs: Mapping[str, str] | None, options: FileOptions) -> None:
        self._content = content
        self._inputs = inputs
        self._absent = options.absent

    def __iter__(self) -> Iterator[RawRows]:
        from pyarrow.parquet import ParquetFile

        with ExitStack() as stack:
            source: IO[bytes] = self._content.bytes
            if not self._content.seekable:  # Parquet is read from its end
                source = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(self._content.bytes, source)
            file = ParquetFile(source, pre_buffer=False, buffer_size=1 << 20)
            leaves = _flattened(file.schema_arrow.empty_table()).schema
            inputs = self._inputs
            if inputs is None:
                inputs = {leaf.name: leaf.name for leaf in leaves if not pa.types.is_nested(leaf.type)}
            names = {f: leaves.names[at] for f, at in locate(leaves.names, inputs, self._absent).items()}
            tops = [
                top
                for top in file.schema_arrow.names
                if any(f"{n}.".startswith(f"{top}.") for n in names.values())
            ]
            done, size = 0, self._content.stored_size
            for batch in file.iter_batches(_ROWS, columns=tops, use_threads=False):
                table = _flattened(pa.Table.from_batches([batch]))
                columns: dict[str, Raw] = {field: table[name].chunk(0) for field, name in names.items()}
                source_of = partial(_source_of, columns, done)
                done += len(batch)
                read = size * done // file.metadata.num_rows
                yield RawRows(len(batch), columns, {}, source_of, read, has_schema=True)


def _flattened(table: pa.Table) -> pa.Table:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _source_of(columns: dict[str, Raw], first_row: int, row: int) -> tuple[int, str]:
    values = {field: python_values(column[row : row + 1])[0] for field, column in columns.items()}
    return first_row + row + 1, msgspec.json.encode(values, enc_hook=str).decode()

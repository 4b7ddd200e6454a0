"""Opens a file with the reader for its format."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.input.file_options import FileFormat, FileOptions
from sketchwood.workers.input.files.csv_table import CsvTable
from sketchwood.workers.input.files.folders import add_folder_columns, folder_values
from sketchwood.workers.input.files.input_file import FileContent, InputFile
from sketchwood.workers.input.files.json_table import JsonTable
from sketchwood.workers.input.files.parquet_table import ParquetTable
from sketchwood.workers.input.files.raw_rows import RawRows
from sketchwood.workers.input.files.spellings import Numbers

_TABLES: dict[FileFormat, type[CsvTable | JsonTable | ParquetTable]]
_TABLES = {"csv": CsvTable, "jsonl": JsonTable, "parquet": ParquetTable}


def raw_blocks(
    file: InputFile,
    inputs: Mapping[str, str] | None,
    options: FileOptions,
    numeric: Iterable[str] | None = (),
) -> Iterator[RawRows]:
    """The given fields, with local number formats normalized in those of `numeric`.

    None stands for all that the file has, and for all that look like numbers.
    """
    with file.open() as content:
        yield from blocks_in(file, content, inputs, options, numeric)


def blocks_in(
    file: InputFile,
    content: FileContent,
    inputs: Mapping[str, str] | None,
    options: FileOptions,
    numeric: Iterable[str] | None,
) -> Iterator[RawRows]:
    of_folders = folder_values(file.folders, inputs, options.absent)
    options = replace(options, absent=(*options.absent, *of_folders))
    table = _TABLES[options.format or format_of(file, content, options)](content, inputs, options)
    numbers = Numbers(numeric, options.decimal, table.separator) if isinstance(table, CsvTable) else None
    for rows in table:
        if numbers:
            numbers.standardize(rows)
        if rows.size:
            add_folder_columns(rows, of_folders, is_json=isinstance(table, JsonTable))
            yield rows


def format_of(file: InputFile, content: FileContent, options: FileOptions) -> FileFormat:
    if content.start.startswith(b"PAR1"):
        return "parquet"
    if content.start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise SketchwoodError("this is a workbook or a zip archive. Save it as CSV, or unpack it.")
    start = content.start.decode(content.encoding(options.encoding), errors="ignore")
    named_json = re.search(r"\.(json|jsonl|ndjson)(\.\w+)?$", file.name, re.IGNORECASE)
    return "jsonl" if named_json or re.match(r"\s*(\[\s*)?\{", start) else "csv"

"""Explodes a file's rows: a JSON line's list, a Parquet list, or a list in a cell of text."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.stream import WHOLE_RECORD, Stream
from sketchwood.workers.input.file_options import FileOptions
from sketchwood.workers.input.files.folders import folder_values
from sketchwood.workers.input.files.input_file import InputFile
from sketchwood.workers.input.files.json_table import LIST
from sketchwood.workers.input.files.raw_rows import RawRows, matching_columns
from sketchwood.workers.input.files.tables import raw_blocks
from sketchwood.workers.input.records.raw import Raw, python_values
from sketchwood.workers.input.shaping.explode import ITSELF, Elements, Exploded, Exploder
from sketchwood.workers.input.shaping.lists import list_reader


def exploded_blocks(
    file: InputFile, stream: Stream, options: FileOptions, numeric: Iterable[str], *, keep_empty: bool
) -> Iterator[tuple[RawRows, Exploded | None]]:
    """Each block of records, and its rows. A table with no column for the list is exploded already."""
    exploder = Exploder(stream)
    inputs = {field: exploder.in_record.get(field, field) for field in stream.inputs}
    inputs |= exploder.in_element if exploder.list_path == WHOLE_RECORD else {}
    in_folders = folder_values(file.folders, inputs, options.absent)
    needed = [field for field in inputs if field not in options.absent]
    options = replace(options, absent=(*(field for field in inputs if field not in in_folders), LIST))
    reader_at = cache(lambda path: list_reader("json", None, exploder, path))
    for block in raw_blocks(file, {**inputs, LIST: exploder.list_path}, options, numeric):
        lists = block.columns.pop(LIST, None)
        if lists is None:
            if lacked := next((field for field in needed if field not in block.columns), None):
                raise SketchwoodError(
                    f'{file.name}: there is no column "{lacked}", and none with the list to explode. '
                    f"If this file really lacks it, pass --absent {lacked}."
                )
            yield block, None
            continue
        unlisted: dict[int, str] = {}
        problems = block.problems
        if isinstance(lists, list):
            elements = reader_at(exploder.list_path)(lists, unlisted)
            problems = {} if exploder.list_path == WHOLE_RECORD else problems
        elif isinstance(lists, pa.Array) and hasattr(lists.type, "value_field"):
            elements = _from_arrow(lists, exploder.in_element)
        else:
            cells = [str(cell or "null").encode(errors="surrogatepass") for cell in python_values(lists)]
            elements = reader_at(WHOLE_RECORD)(cells, unlisted)
        shared = {
            f: raw
            for f, raw in block.columns.items()
            if keep_empty or f in {*exploder.in_record, *in_folders}
        }
        yield block, exploder.rows(elements, shared, unlisted | problems, keep_empty=keep_empty)


def _from_arrow(lists: pa.Array, paths: Mapping[str, str]) -> Elements:
    values = lists.flatten()
    table = (
        pa.Table.from_struct_array(values) if pa.types.is_struct(values.type) else pa.table({ITSELF: values})
    )
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    columns: dict[str, Raw] = {}
    for field, path in paths.items():
        found = matching_columns(table.column_names, field, path)
        columns[path] = table[found[0]].combine_chunks() if found else pa.nulls(len(values))
    return Elements(pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64), columns, {})

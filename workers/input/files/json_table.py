"""JSON Lines, through the parser that reads Kafka records."""

from collections.abc import Iterator, Mapping
from itertools import compress, count

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.stream import is_outside_value
from sketchwood.workers.input.file_options import FileOptions
from sketchwood.workers.input.files.input_file import FileContent
from sketchwood.workers.input.files.raw_rows import RawRows
from sketchwood.workers.input.records.formats.base import Parse
from sketchwood.workers.input.records.formats.json import Json
from sketchwood.workers.input.records.rows import Problems

LIST = "$list"  # stands for a field, to ask for what holds the list to explode. Here that is the whole line


class JsonTable:
    def __init__(self, content: FileContent, inputs: Mapping[str, str] | None, options: FileOptions) -> None:
        self._content = content
        self._encoding = options.encoding
        self._gives_lines = LIST in (inputs or ())
        paths = ((field, path) for field, path in (inputs or {}).items() if field != LIST)
        self._paths = {field: field if is_outside_value(path) else path for field, path in paths}

    def __iter__(self) -> Iterator[RawRows]:
        first_line = 1
        parser = Json().parser(list(self._paths.values()))
        for block in self._content.text_blocks(self._encoding):
            lines = block.encode(errors="surrogateescape").split(b"\n")[:-1]
            if first_line == 1:
                check_is_lines(lines, may_be_lists=self._gives_lines)
            yield self._read(parser, lines, first_line)
            first_line += len(lines)

    def _read(self, parse: Parse, lines: list[bytes], first_line: int) -> RawRows:
        filled = list(map(bytes.strip, lines))
        numbers, records = list(compress(count(first_line), filled)), list(filter(None, filled))
        problems: Problems = {}
        by_path = parse(records, problems)
        columns = {field: by_path[path] for field, path in self._paths.items()}
        return RawRows(
            len(records),
            columns | {LIST: records} if self._gives_lines else columns,
            problems,
            lambda row: (numbers[row], records[row].decode(errors="surrogateescape")),
            self._content.bytes_read,
        )


def check_is_lines(lines: list[bytes], *, may_be_lists: bool) -> None:
    first = next(filter(None, map(bytes.strip, lines)), b"")
    is_list = first.startswith((b"[{", b"[ {")) and not (may_be_lists and first.endswith(b"]"))
    if first in (b"{", b"[") or is_list:
        or_else = ', or read a list on each line with explode = "."' * (is_list and first.endswith(b"]"))
        raise SketchwoodError(
            "this is JSON, but not JSON Lines, which has one object a line. "
            f"Convert it with: jq -c '{'.[]' if first.startswith(b'[') else '.'}'{or_else}"
        )

"""What a file format's reader gives, before any value is read."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from sketchwood.schemas.errors import SketchwoodError, unknown
from sketchwood.schemas.stream import is_outside_value
from sketchwood.schemas.text import printable
from sketchwood.workers.input.records.raw import Raw
from sketchwood.workers.input.records.rows import Problems


class RawRows(NamedTuple):
    size: int
    columns: dict[str, Raw]  # by field
    problems: Problems
    source_of: Callable[[int], tuple[int, str]]  # a row's line number and text
    bytes_read: int
    has_schema: bool = False

    def rows_before(self, line: int) -> int:
        return bisect_left(range(self.size), line, key=lambda row: self.source_of(row)[0])


def folded_name(name: str) -> str:
    """Customer ID, customer_id and CustomerID are one name."""
    return "".join(name.casefold().replace("_", " ").replace("-", " ").replace("\ufeff", "").split())


def matching_columns(names: Sequence[str], field: str, path: str) -> list[int]:
    """A column is named by the field's path or, failing that, by the field itself."""
    for spelling in (str, folded_name):
        for wanted in (field,) if is_outside_value(path) else (path, field):
            if found := [index for index, name in enumerate(names) if spelling(name) == spelling(wanted)]:
                return found
    return []


def locate(names: Sequence[str], inputs: Mapping[str, str], may_lack: Sequence[str]) -> dict[str, int]:
    """The column of each field that the file has."""
    places = {}
    for field, path in inputs.items():
        found = matching_columns(names, field, path)
        if len(found) > 1:
            raise SketchwoodError(
                f'columns {found[0] + 1} and {found[1] + 1} are both "{field}". Rename one.'
            )
        if found:
            places[field] = found[0]
        elif field not in may_lack:
            shown = [printable(name.strip()[:60]) for name in names[:60]]
            raise SketchwoodError(
                f"the header has {unknown('column', field if is_outside_value(path) else path, shown)} "
                f"If this file really lacks it, pass --absent {field}."
            )
    return places

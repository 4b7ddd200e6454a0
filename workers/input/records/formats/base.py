"""What every record format provides."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from sketchwood.schemas.settings import FieldType
from sketchwood.workers.input.records.raw import Raw
from sketchwood.workers.input.records.rows import Problems

WHOLE = ""  # the path of a payload that is one value, and not a record

Layout: TypeAlias = "Mapping[str, FieldType | Layout]"  # a record's keys, which may nest
Write = Callable[[dict[str, Any]], bytes]


class Format(Protocol):
    def parser(self, paths: Sequence[str]) -> "Parse":
        """A function that reads these paths from many payloads."""

    def writer(self, layout: Layout, subject: str) -> Write:
        """A function that writes one record. `subject` names its schema in the registry."""

    def paths_in(self, payloads: Sequence[bytes]) -> list[str]:
        """The paths of the single values in a sample."""


# Gives a column for each path, with a row for each payload. Unreadable ones are added to the problems.
Parse = Callable[[Sequence[bytes], Problems], Mapping[str, Raw]]

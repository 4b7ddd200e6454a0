"""What every record format provides."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from sketchwood.schemas.records.columns import Raw
from sketchwood.schemas.records.rows import Problems

T = TypeVar("T")


class Parser(Protocol):
    def parse(self, payloads: Sequence[bytes], problems: Problems) -> Mapping[str, Raw]:
        """A column for each path, with a row for each payload. Unreadable ones are added to `problems`."""


def map_all(
    function: Callable[[Any], T], items: Iterable[Any], recover: Callable[[int, Exception], T]
) -> list[T]:
    """`map` at full speed, where `recover(position, error)` gives the result for an item that raises."""
    results: list[T] = []
    remaining = map(function, items)
    while True:
        try:
            results.extend(remaining)  # keeps what came before an error, and `remaining` goes on after it
        except Exception as error:  # parsers raise all sorts on bad bytes
            results.append(recover(len(results), error))
        else:
            return results

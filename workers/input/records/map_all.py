"""A `map` that continues after errors."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


def map_all(
    function: Callable[..., T],
    items: Iterable[Any],
    recover: Callable[[int, Exception], T],
    *more: Iterable[Any],
    first: int = 0,
) -> list[T]:
    """`map` at full speed, where `recover(position, error)` gives the result for an item that raises.

    Positions count from `first`.
    """
    results: list[T] = []
    remaining = map(function, items, *more)
    while True:
        try:
            results.extend(remaining)  # keeps what came before an error, and `remaining` goes on after it
        except Exception as error:  # parsers raise all sorts on bad bytes
            results.append(recover(first + len(results), error))
        else:
            return results

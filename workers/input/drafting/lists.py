"""Finds whether a sample's records each hold several events, and takes them apart."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from sketchwood.schemas.stream import WHOLE_RECORD
from sketchwood.schemas.text import as_toml

# Another list is more likely a part of one event, such as an order's items, whose total would count again.
_EVENT_LISTS = (
    "batch",
    "data",
    "entries",
    "events",
    "logs",
    "messages",
    "readings",
    "records",
    "results",
    "rows",
)


class Events(NamedTuple):
    objects: list[Any]  # each is its record, with one element in the place of the list
    records: list[int]
    explode: str | None
    notes: tuple[str, ...]


def events_in(records: Sequence[Any], most: int) -> Events:
    if any(map(_is_list_of_objects, records)):
        return _events(_elements_of(records), most, WHOLE_RECORD)
    objects = [record for record in records if isinstance(record, dict)]
    lists = Counter(key for each in objects for key, value in each.items() if _is_list_of_objects(value))
    for key, _ in lists.most_common():
        has_nothing_else = all(len(each) == 1 for each in objects)
        is_in_most = 2 * sum(isinstance(each.get(key), list) for each in objects) > len(objects)
        if isinstance(key, str) and is_in_most and (has_nothing_else or key.lower() in _EVENT_LISTS):
            return _events(_members_of(records, key), most, key)
    notes = (f"explode = {as_toml(str(key))} would make a row of each element of that list." for key in lists)
    return Events([], [], None, tuple(islice(notes, 3)))


def _events(found: Iterator[tuple[int, Any]], most: int, explode: str) -> Events:
    pairs = list(islice(found, most))
    return Events([event for _, event in pairs], [record for record, _ in pairs], explode, ())


def _elements_of(records: Sequence[Any]) -> Iterator[tuple[int, Any]]:
    for number, record in enumerate(records):
        yield from ((number, element) for element in _as_list(record))


def _members_of(records: Sequence[Any], key: str) -> Iterator[tuple[int, Any]]:
    for number, record in enumerate(records):
        if isinstance(record, dict):
            yield from ((number, record | {key: element}) for element in _as_list(record.get(key)))


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)

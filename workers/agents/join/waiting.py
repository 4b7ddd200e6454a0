"""Rows that wait for their label, and labels that wait for their row."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator

import msgspec

from sketchwood.schemas.joins import Value
from sketchwood.schemas.stored import StoredFormat

PAGE = 256  # arrivals that are stored together


class Waiter(msgspec.Struct, array_like=True, gc=False):
    number: int  # in order of arrival
    is_label: bool
    id: Value
    arrived: int
    values: bytes
    prediction: Value = None


PAGE_FORMAT = StoredFormat[list[Waiter]]("page of waiting rows", 1, list[Waiter])


class WaitingRoom:
    def __init__(self, next_number: int, pages: Iterable[bytes]) -> None:
        self.next_number = next_number
        self.rows = self.labels = 0
        self._in_order: OrderedDict[int, Waiter] = OrderedDict()
        self._by_id: dict[Value, list[Waiter]] = {}  # rows, or one label: never both
        self._changed_pages: set[int] = set()
        for page in pages:
            for waiter in PAGE_FORMAT.decode(page):
                self._seat(waiter)

    @property
    def first_page(self) -> int:
        return next(iter(self._in_order), self.next_number) // PAGE

    def has_label(self, key: Value) -> bool:
        return key in self._by_id and self._by_id[key][0].is_label

    def add(self, is_label: bool, key: Value, arrived: int, values: bytes, prediction: Value = None) -> None:
        self._seat(Waiter(self.next_number, is_label, key, arrived, values, prediction))
        self._changed_pages.add(self.next_number // PAGE)
        self.next_number += 1

    def take(self, key: Value) -> list[Waiter]:
        waiters = self._by_id.pop(key, [])
        for waiter in waiters:
            self._unseat(waiter)
        return waiters

    def expire(self, arrived_before: int, most: int) -> Iterator[Waiter]:
        """The oldest leave while they are too old, or while more than `most` wait."""
        while self._in_order:
            oldest = next(iter(self._in_order.values()))
            if oldest.arrived >= arrived_before and len(self._in_order) <= most:
                return
            fellows = self._by_id[oldest.id]
            del fellows[0]
            if not fellows:
                del self._by_id[oldest.id]
            self._unseat(oldest)
            yield oldest

    def take_changed_pages(self) -> Iterator[tuple[int, bytes]]:
        changed, self._changed_pages, first = self._changed_pages, set(), self.first_page
        for page in sorted(page for page in changed if page >= first):
            numbers = range(page * PAGE, min((page + 1) * PAGE, self.next_number))
            waiters = [self._in_order[number] for number in numbers if number in self._in_order]
            yield page, PAGE_FORMAT.encode(waiters)

    def _seat(self, waiter: Waiter) -> None:
        self._in_order[waiter.number] = waiter
        self._by_id.setdefault(waiter.id, []).append(waiter)
        self.labels += waiter.is_label
        self.rows += not waiter.is_label

    def _unseat(self, waiter: Waiter) -> None:
        del self._in_order[waiter.number]
        self._changed_pages.add(waiter.number // PAGE)
        self.labels -= waiter.is_label
        self.rows -= not waiter.is_label

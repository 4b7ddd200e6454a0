"""Keeps the notes of predicted rows, and knows a row by its features when it comes back with a label."""
# ruff: noqa: RUF009 - `array` makes a dataclass field

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.bundle import Bundle, array
from sketchwood.algorithms.core.direct import direct
from sketchwood.algorithms.core.features import Examples, Labels
from sketchwood.algorithms.core.kernels import inlined, kernel
from sketchwood.algorithms.core.splitmix import mix
from sketchwood.algorithms.forest.mixer import FRESH, LOST, Notes
from sketchwood.algorithms.trees.arrays import Array
from sketchwood.algorithms.trees.binning import TextKeys
from sketchwood.algorithms.trees.memory import lazy_zeros

_SLOT = np.dtype([("key", "u8"), ("seen", "i8"), ("waiting", "i8")])
_LATELY = 1000  # rows. For so long after a late label, a row with no note is taken to have lost it
_mix = inlined(mix)


@dataclass(frozen=True, eq=False)
class Pending(Bundle):
    """A hash table in which a newer note takes an older one's slot. It is no part of the stored state."""

    slots: Array = array(_SLOT, "slots")
    book: Array = array(np.float32, "slots", "width")
    late_until: Array = array(np.int64, 1)

    @classmethod
    def within(cls, max_bytes: int, width: int, late_until: int = 0) -> Self:
        slots = max(1, max_bytes // (_SLOT.itemsize + 4 * width))
        book = lazy_zeros((slots, width), np.dtype(np.float32))
        return cls(lazy_zeros((slots,), _SLOT), book, np.array([late_until], np.int64))

    def notes(self, rows: Examples, keys: TextKeys, labels: Labels, seen: int) -> Notes:
        notes = Notes(self.book, np.empty(len(labels), np.int64), np.empty(len(labels), np.int64))
        _find_slots(self, rows.numbers.view(np.uint64), keys, labels, seen, notes)
        return notes


@inlined
def _key_of(numbers: NDArray[np.uint64], keys: TextKeys, row: int) -> np.uint64:
    key = np.uint64(1)
    for feature in range(numbers.shape[1]):
        is_nan = numbers[row, feature] << np.uint64(1) > np.uint64(0x7FF << 53)
        key = _mix(key + (np.uint64(1) if is_nan else numbers[row, feature]))
    for feature in range(keys.shape[1]):
        key = _mix(key + np.uint64(keys[row, feature]))
    return key


@direct
@kernel
def _find_slots(
    pending: Pending, numbers: NDArray[np.uint64], keys: TextKeys, labels: Labels, seen: int, notes: Notes
) -> None:
    is_learning = False
    for row in range(len(labels)):
        is_learning |= labels[row] >= 0
    for row in range(len(labels)):
        key = _key_of(numbers, keys, row)
        place = np.int64(key % np.uint64(len(pending.slots)))
        slot = pending.slots[place]
        notes.targets[row], notes.origins[row] = -1, LOST if seen < pending.late_until[0] else FRESH
        if not is_learning:
            slot.waiting = slot.waiting + 1 if slot.key == key else 1
            slot.key, slot.seen, notes.targets[row] = key, seen, place
        elif labels[row] >= 0:
            if slot.key == key and slot.waiting:
                slot.waiting -= 1
                notes.origins[row] = place
                if slot.seen < seen:
                    pending.late_until[0] = seen + _LATELY
            seen += 1

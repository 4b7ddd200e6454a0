"""Numbers for keys, so that per-key state can live in flat arrays."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.online.rows import Integers

Key = str | int | float | bool | None
NO_SLOT = -1
T = TypeVar("T", bound=np.generic)


class KeySlots:
    """Gives each key a slot, in order of first appearance, until `limit` are taken."""

    def __init__(self, limit: int, known: Iterable[Key] = ()) -> None:
        self.limit = limit
        self.names: list[Key] = []
        self._slots: dict[Key, int] = {}
        self._hashes: Integers = np.empty(0, np.int64)
        self.admit(list(known))

    def __len__(self) -> int:
        return len(self.names)

    @property
    def hashes(self) -> Integers:
        """By slot. A key has the same hash in every process."""
        return self._hashes[: len(self)]

    def find(self, key: Key) -> int:
        return self._slots.get(key, NO_SLOT)

    def admit(self, keys: list[Key]) -> Integers:
        """Each key's slot, or NO_SLOT for those that there is no room for."""
        slots = np.fromiter(map(self._slots.get, keys, [NO_SLOT] * len(keys)), np.int64, len(keys))
        if len(self) < self.limit and len(absent := np.flatnonzero(slots == NO_SLOT).tolist()):
            new = list(dict.fromkeys(keys[row] for row in absent))[: self.limit - len(self)]
            self._hashes = grown(self._hashes, len(self) + len(new))
            self._hashes[len(self) : len(self) + len(new)] = [hash_key(key) for key in new]
            self._slots.update(zip(new, range(len(self), self.limit), strict=False))
            self.names += new
            slots[absent] = [self.find(keys[row]) for row in absent]
        return slots


def grown(array: NDArray[T], length: int, fill: Any = 0) -> NDArray[T]:
    """The array with room for `length` entries. It doubles, so that adding keys one by one stays cheap."""
    if length <= len(array):
        return array
    return np.concatenate([array, np.full(max(length - len(array), len(array)), fill, array.dtype)])


def hash_key(key: Key) -> int:
    if not isinstance(key, Key):
        raise TypeError(f"a key must be text, a number or a boolean, not {type(key).__name__}")
    if isinstance(key, int) and not -(2**63) <= key < 2**64:
        raise ValueError("an integer key must fit in 64 bits")
    return int.from_bytes(blake2b(repr(key).encode(), digest_size=8).digest(), "little") >> 1

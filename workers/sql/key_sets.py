"""The keys that a subquery gives, some of which may be in doubt."""

from collections.abc import Callable
from operator import and_, or_
from typing import Any, NamedTuple

from sketchwood.algorithms.sketches.theta import ThetaSketch


class KeySet(NamedTuple):
    """A row's `membership` is an index into this. With no doubt, the three sketches are one object."""

    likely: ThetaSketch
    sure: ThetaSketch
    possible: ThetaSketch
    unseen: float = 0  # how many keys that are not even in `possible` may belong

    @property
    def is_certain(self) -> bool:
        return self.sure is self.possible and not self.unseen

    def __or__(self, other: "KeySet") -> "KeySet":
        return self._joined(or_, other)

    def __and__(self, other: "KeySet") -> "KeySet":
        return self._joined(and_, other)

    def __sub__(self, other: "KeySet") -> "KeySet":
        if self.is_certain and other.is_certain:
            return certain(self.sure - other.sure)
        sure = self.sure - (self.sure if other.unseen else other.possible)
        return KeySet(self.likely - other.likely, sure, self.possible - other.sure, self.unseen)

    def _joined(self, join: Callable[[Any, Any], Any], other: "KeySet") -> "KeySet":
        if self.is_certain and other.is_certain:
            return certain(join(self.sure, other.sure))
        return KeySet._make((*map(join, self[:3], other[:3]), self.unseen + other.unseen))


def certain(keys: ThetaSketch) -> KeySet:
    return KeySet(keys, keys, keys)

"""The keys that a subquery gives, some of which may be in doubt."""

from typing import NamedTuple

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
        if self.is_certain and other.is_certain:
            return certain(self.sure | other.sure)
        unseen = self.unseen + other.unseen
        return KeySet(
            self.likely | other.likely, self.sure | other.sure, self.possible | other.possible, unseen
        )

    def __and__(self, other: "KeySet") -> "KeySet":
        if self.is_certain and other.is_certain:
            return certain(self.sure & other.sure)
        unseen = self.unseen + other.unseen
        return KeySet(
            self.likely & other.likely, self.sure & other.sure, self.possible & other.possible, unseen
        )

    def __sub__(self, other: "KeySet") -> "KeySet":
        if self.is_certain and other.is_certain:
            return certain(self.sure - other.sure)
        sure = self.sure - (self.sure if other.unseen else other.possible)
        return KeySet(self.likely - other.likely, sure, self.possible - other.sure, self.unseen)


def certain(keys: ThetaSketch) -> KeySet:
    return KeySet(keys, keys, keys)

"""The cells behind one row of an answer: those that count, and those of which only some rows may."""

from typing import Any, NamedTuple

import numpy as np

from sketchwood.algorithms.core.columns import Ints
from sketchwood.workers.rollups.page import Page
from sketchwood.workers.rollups.summary import Summary

LIKELY, SURELY, POSSIBLY = range(3)  # the positions of value, low and high in an `Estimate`


class CellSet:
    """Some cells of a page, which are read as one."""

    __slots__ = ("indices", "page", "read")

    def __init__(self, page: Page, indices: Ints) -> None:
        self.page, self.indices = page, indices
        self.read: dict[Summary, Any] = {}

    @property
    def rows(self) -> int:
        return int(self.page.rows[self.indices].sum())


class Gathered(CellSet):
    """The cells whose every row a selection chooses, and what else it may choose."""

    __slots__ = ("_widest", "doubtful", "likely_share", "unseen")

    def __init__(self, page: Page, indices: Ints, unseen: float) -> None:
        super().__init__(page, indices)
        self.doubtful: CellSet | None = None  # cut by a time range, or shared by groups past `max_groups`
        self.likely_share = 0.0  # the share of doubtful rows that count, if rows come evenly in time
        self.unseen = unseen  # rows that are in no cell, being unread or expired. May be infinite
        self._widest: CellSet | None = None

    @property
    def is_whole(self) -> bool:
        return self.doubtful is None and not self.unseen

    def widest(self) -> CellSet:
        if self.doubtful and self._widest is None:
            self._widest = CellSet(self.page, np.concatenate([self.indices, self.doubtful.indices]))
        return self._widest or self


class GroupRow(NamedTuple):
    """One group of the answer. Its aggregates read `cells`, which are at first the sure ones."""

    key: tuple[Any, ...]
    gathered: list[Gathered]  # one for each selection
    cells: list[CellSet]
    item: Any = None  # in a query that groups by a frequent item
    membership: int = LIKELY  # how a key must be in a subquery to count as its member

    def widest(self) -> "GroupRow":
        return self._replace(cells=[each.widest() for each in self.gathered])

    def only_doubtful(self) -> "GroupRow":
        cells = [each.doubtful or CellSet(each.page, each.indices[:0]) for each in self.gathered]
        return self._replace(cells=cells)

"""The cells behind one row of an answer: those that count, and those of which only some rows may."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from sketchwood.schemas.rollup import Group
from sketchwood.workers.rollups.summary import Part, Summary

LIKELY, SURELY, POSSIBLY = range(3)  # as the value, low and high of an `Estimate`


class Cells:
    """Some cells' parts, ready to be read as one."""

    __slots__ = ("groups", "parts", "read", "rows")

    def __init__(self) -> None:
        self.rows = 0
        self.groups: Counter[Group] = Counter()  # rows by the values of `by`
        self.parts: defaultdict[Summary, list[Part]] = defaultdict(list)
        self.read: dict[Summary, Any] = {}

    def add(self, group: Group, rows: int, parts: Mapping[Summary, Part]) -> None:
        self.rows += rows
        self.groups[group] += rows
        for summary, part in parts.items():
            self.parts[summary].append(part)

    def __add__(self, other: "Cells") -> "Cells":
        both = Cells()
        both.rows, both.groups = self.rows + other.rows, self.groups + other.groups
        for summary in {*self.parts, *other.parts}:
            both.parts[summary] = self.parts[summary] + other.parts[summary]
        return both


class Gathered(Cells):
    """The cells whose every row a selection chooses, and what else it may choose."""

    __slots__ = ("_widest", "doubtful", "likely_rows", "unseen")

    def __init__(self) -> None:
        super().__init__()
        self.doubtful: Cells | None = None  # cut by a time range, or shared by groups past `max_groups`
        self.likely_rows = 0.0  # of the doubtful, if rows come evenly in time
        self.unseen: float = 0  # rows that are in no cell, being unread or expired. May be infinite
        self._widest: Cells | None = None

    @property
    def is_whole(self) -> bool:
        return self.doubtful is None and not self.unseen

    @property
    def likely_share(self) -> float:
        return self.likely_rows / self.doubtful.rows if self.doubtful else 0

    def widest(self) -> Cells:
        if self._widest is None:
            self._widest = self + self.doubtful if self.doubtful else self
        return self._widest


class Row(NamedTuple):
    """One group of the answer. Its aggregates read `cells`, which are at first the sure ones."""

    key: tuple[Any, ...]
    gathered: list[Gathered]  # for each selection
    cells: list[Cells]
    item: Any = None  # in a query that groups by a frequent item
    membership: int = LIKELY  # how a key must be in a subquery to count as its member

    def widest(self) -> "Row":
        return self._replace(cells=[each.widest() for each in self.gathered])

    def only_doubtful(self) -> "Row":
        return self._replace(cells=[each.doubtful or Cells() for each in self.gathered])

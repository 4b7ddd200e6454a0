"""One thing that each cell of a rollup keeps."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from sketchwood.schemas.definitions import RollupDefinition
from sketchwood.schemas.rollup import Rollup
from sketchwood.workers.rollups.rows import Rows

Part = Any  # one cell's state of one summary: a value that msgpack can hold


class Summary(ABC):
    setting: ClassVar[str]  # of a rollup, which an error suggests when a query lacks this summary

    def __init__(self, definition: RollupDefinition, *fields: str) -> None:
        self.rollup, self.fields = definition.rollup, fields
        self.types = [definition.stream.fields[field] for field in fields]

    @staticmethod
    @abstractmethod
    def wanted_by(rollup: Rollup) -> Iterable[tuple[str, ...]]:
        """The fields of each summary of this kind that the rollup's cells keep."""

    @abstractmethod
    def summarize(self, rows: Rows) -> Sequence[Part]:
        """A part for each cell, of these rows alone."""

    @abstractmethod
    def merge(self, parts: Sequence[Part]) -> Part:
        """The part for all the rows behind these parts, of which there may be none."""

    def read(self, parts: Sequence[Part]) -> Any:
        """What a query needs to answer from these parts."""
        return self.merge(parts)


class SketchSummary(Summary):
    """A summary whose parts are a sketch's images."""

    def __init__(self, definition: RollupDefinition, *fields: str) -> None:
        super().__init__(definition, *fields)
        self.family, self.size = self.choose_sketch()

    @abstractmethod
    def choose_sketch(self) -> tuple[Any, int]: ...

    def merge(self, parts: Sequence[Part]) -> Part:
        return self.family.combine(parts, self.size)

    def sketch(self, parts: Sequence[Part]) -> Any:
        return self.family.of(parts, self.size, self.types[0])

    def read(self, parts: Sequence[Part]) -> Any:
        return self.sketch(parts)


def singly(*fields: str) -> Iterable[tuple[str, ...]]:
    return ((field,) for field in fields)


def in_pairs(*settings: dict[str, tuple[str, ...]]) -> Iterable[tuple[str, ...]]:
    return ((key, field) for setting in settings for key, fields in setting.items() for field in fields)

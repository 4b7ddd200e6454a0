"""One thing that each cell of a rollup keeps. Every method works on a whole column of cells."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.columns import Ints, Runs
from sketchwood.algorithms.sketches.packed import Packed
from sketchwood.algorithms.sketches.runs import reduce_runs
from sketchwood.schemas.definitions import RollupDefinition
from sketchwood.schemas.rollup import Rollup
from sketchwood.schemas.summary_kinds import SUMMARY_KINDS
from sketchwood.workers.rollups.column import ExactColumn
from sketchwood.workers.rollups.rows import CellRows
from sketchwood.workers.rollups.stored_arrays import Section

_MANY = 64  # cells whose headers are worth storing as columns
_WHOLE, _SPLIT = np.array([0]), np.array([1])


class Aggregate(NamedTuple):
    """A SQL function of one field, which may have any type that the summary's setting takes."""

    type: str | None = None  # of the result; None for that of the field
    # Its bounds when some rows may or may not count. A further row adds at most 1 to a "count", never lowers
    # a "max" and never raises a "min". With None, such a query is refused.
    in_doubt: Literal["count", "max", "min"] | None = None


COUNT_DISTINCT = {"distinct": Aggregate("integer", "count")}
DISTINCT_EXAMPLE = "Distinct {name}", "count(DISTINCT {field}) AS {alias}"


class Summary(ABC):
    setting: ClassVar[str]  # of a rollup, which an error suggests when a query lacks this summary
    implied_by: ClassVar[tuple[str, ...]] = ()  # other settings that keep it too
    described: ClassVar[str]  # what DESCRIBE says that the setting answers
    aggregates: ClassVar[Mapping[str, Aggregate]] = {}  # those that `answer` works out, by name
    export: ClassVar[str | None] = None  # the SQL function that gives its DataSketches bytes
    example: ClassVar[tuple[str, str] | None] = None  # for the page: a title, and what to SELECT

    def __init__(self, definition: RollupDefinition, *fields: str) -> None:
        self.rollup, self.fields = definition.rollup, fields
        self.types = [definition.stream.fields[field] for field in fields]

    @classmethod
    def wanted_by(cls, rollup: Rollup) -> Iterable[tuple[str, ...]]:
        """The fields of each summary of this kind that the rollup's cells keep."""
        settings = (cls.setting, *cls.implied_by)
        if SUMMARY_KINDS[cls.setting].keyed:
            return ((key, f) for s in settings for key, fields in rollup.keyed(s).items() for f in fields)
        return ((field,) for setting in settings for field in rollup.listed(setting))

    def answer(self, function: str, found: Any, warn: Callable[[str], None]) -> Any:
        """The value or `Estimate` of one of `aggregates`, from what `read` gave."""
        return found

    @abstractmethod
    def empty(self) -> Any:
        """A column of no cells."""

    @abstractmethod
    def summarize(self, rows: CellRows) -> Any:
        """A column with an entry for each cell of these rows."""

    @abstractmethod
    def merge_runs(self, column: Any, order: Ints, runs: Runs) -> Any:
        """An entry for each run of `order`, which holds indices into `column`. A run may be empty."""

    @abstractmethod
    def read(self, column: Any, indices: Ints) -> Any:
        """What a query needs to answer from these entries, of which there may be none."""

    @abstractmethod
    def to_arrays(self, column: Any) -> Sequence[NDArray[Any]]:
        """The arrays to store."""

    @abstractmethod
    def from_arrays(self, section: Section, start: int, end: int) -> Any:
        """Some consecutive entries of a stored column."""


class ExactSummary(Summary):
    """A summary whose column is `ExactColumn`."""

    # For each array: how entries merge, and the value for no rows, whose type is the array's.
    reductions: Sequence[tuple[np.ufunc, Any]]

    def empty(self) -> ExactColumn:
        return ExactColumn(*(np.empty(0, type(empty)) for _, empty in self.reductions))

    def reduce(self, arrays: Iterable[NDArray[Any]], runs: Runs) -> ExactColumn:
        pairs = zip(self.reductions, arrays, strict=True)
        return ExactColumn(
            *[reduce_runs(operation, array, runs, empty) for (operation, empty), array in pairs]
        )

    def merge_runs(self, column: ExactColumn, order: Ints, runs: Runs) -> ExactColumn:
        return self.reduce((array[order] for array in column.arrays), runs)

    def merged(self, column: ExactColumn, indices: Ints) -> list[Any]:
        """Each array's one number for all these entries."""
        return [array.item() for array in self.merge_runs(column, indices, Runs.single(len(indices))).arrays]

    def to_arrays(self, column: ExactColumn) -> Sequence[NDArray[Any]]:
        return column.arrays

    def from_arrays(self, section: Section, start: int, end: int) -> ExactColumn:
        return ExactColumn(*[section.array(type(empty), start, end) for _, empty in self.reductions])


class SketchSummary(Summary):
    """A summary whose column is `Packed`: a serialized sketch for each cell."""

    # The eight-byte words that begin, or else end, each serialized sketch. Small cells store them as columns.
    header: ClassVar[tuple[type, ...]] = ()
    trailer: ClassVar[tuple[type, ...]] = ()

    def __init__(self, definition: RollupDefinition, *fields: str) -> None:
        super().__init__(definition, *fields)
        self.family, self.size = self.choose_sketch()

    @abstractmethod
    def choose_sketch(self) -> tuple[Any, int]: ...

    def empty(self) -> Packed:
        return Packed.of([])

    def merge_runs(self, column: Packed, order: Ints, runs: Runs) -> Packed:
        merged: Packed = self.family.combine_runs(column, order, runs, self.size)
        return merged

    def sketch(self, column: Packed, indices: Ints) -> Any:
        return self.family.of(self.family.fewer(column, indices, self.size), self.size, self.types[0])

    def read(self, column: Packed, indices: Ints) -> Any:
        return self.sketch(column, indices)

    def answer(self, function: str, found: Any, warn: Callable[[str], None]) -> Any:
        return found.estimate()

    def to_arrays(self, column: Packed) -> Sequence[NDArray[Any]]:
        sizes, head, tail = column.sizes(), 8 * len(self.header), 8 * len(self.trailer)
        worthwhile = head + tail and len(column) >= _MANY and 16 * (head + tail) * len(column) > column.nbytes
        if not (worthwhile and sizes.all()):
            return _WHOLE, sizes, column.data
        begins, ends = column.edges[:-1], column.edges[1:] - tail
        words = [column.values_at(begins + 8 * at, dtype) for at, dtype in enumerate(self.header)]
        words += [column.values_at(ends + 8 * at, dtype) for at, dtype in enumerate(self.trailer)]
        return _SPLIT, sizes - head - tail, column.within(begins + head, ends).data, *words

    def from_arrays(self, section: Section, start: int, end: int) -> Packed:
        is_split, bodies = section.array(np.int64, 0, 1)[0], section.packed(start, end)
        if not is_split:
            return bodies
        words = [section.array(dtype, start, end).view(np.int64) for dtype in (*self.header, *self.trailer)]
        frame = Packed.of_runs(np.stack(words, 1))
        return Packed.side_by_side(frame, bodies) if self.header else Packed.side_by_side(bodies, frame)

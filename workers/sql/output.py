"""Turns a table whose values may be estimates into an answer, which has their bounds apart."""

import math
from collections.abc import Iterable
from typing import Any

from sketchwood.algorithms.sketches.estimate import Estimate
from sketchwood.schemas.answers import Answer, Covers
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.sql import limits
from sketchwood.workers.sql.bounded import Value
from sketchwood.workers.sql.results import ResultTable
from sketchwood.workers.sql.times import format_time


def answer_of(table: ResultTable, covers: Covers, warnings: list[str]) -> Answer:
    splitter = _Splitter()
    columns = list(map(splitter.split_column, zip(*table.rows, strict=True), table.types))
    return Answer(
        columns=table.names,
        types=table.types,
        rows=list(map(list, zip(*(values for values, _ in columns), strict=True))),
        bounds=list(map(list, zip(*(bounds for _, bounds in columns), strict=True))),
        covers=covers,
        warnings=warnings,
    )


class _Splitter:
    """Separates values from their bounds, and keeps the answer within its size."""

    def __init__(self) -> None:
        self._size = 0

    def split_column(self, column: Iterable[Value], kind: str) -> tuple[list[Any], list[Any]]:
        pairs = [self._split(value, kind) for value in column]
        return [value for value, _ in pairs], [bounds for _, bounds in pairs]

    def _split(self, value: Value, kind: str) -> tuple[Any, Any]:
        self._size += limits.VALUE_BYTES + (len(value) if type(value) is str else 0)
        limits.check_answer_size(self._size)
        if value is None:
            return None, None
        if type(value) is Estimate:
            guess, low, high = (self._split(_finite(part), kind)[0] for part in value)
            return guess, [low, high]
        if kind == "list":
            values, bounds = self.split_column(value, "")
            return values, bounds if any(bounds) else None
        if kind == "map":
            values, bounds = self._split(value.values(), "list")
            return dict(zip(value, values, strict=True)), bounds and dict(zip(value, bounds, strict=True))
        if kind in ("time", "date"):
            return format_time(value)[: 10 if kind == "date" else None], None
        if isinstance(value, float) and not math.isfinite(value):
            raise SketchwoodError("a result is too large for a double.")
        return value, None


def _finite(number: Any) -> Any:
    return None if isinstance(number, float) and not math.isfinite(number) else number

"""Quantiles and histograms, of rows or of keys."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from sqlglot import exp

from sketchwood.algorithms.sketches.estimate import UNKNOWN, Estimate
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.sql import limits
from sketchwood.workers.sql.bounded import EXACT_INTEGERS, Value, bounds_of, settled, whole
from sketchwood.workers.sql.calls import Call
from sketchwood.workers.sql.expressions import NUMBERS, Compiler, Expression
from sketchwood.workers.sql.syntax import Node, bare, text_of, unsupported


class Distribution(Protocol):
    @property
    def least(self) -> float: ...
    @property
    def most(self) -> float: ...
    def quantile(self, fraction: float) -> Estimate: ...
    def is_certain(self, fraction: float) -> bool: ...
    def count_between(self, low: float, high: float) -> Estimate: ...


class InDoubt(NamedTuple):
    """The `sure` values, any of the others in `possible`, and up to `unseen` more, which may be anything."""

    likely: Distribution
    sure: Distribution
    possible: Distribution
    unseen: float

    @property
    def least(self) -> float:
        return self.possible.least

    @property
    def most(self) -> float:
        return self.possible.most

    def quantile(self, fraction: float) -> Estimate:
        """Further values move a quantile most when they all lie on one side of it."""
        sure, further = _count(self.sure), self._further
        if not further:
            return self.sure.quantile(fraction)
        if (guess := self.likely.quantile(fraction).value) is None:
            return UNKNOWN
        low, high = (-math.inf, math.inf) if self.unseen else (self.least, self.most)
        if sure.low:
            reach = further / sure.low * (1 + 1e-9)
            if (below := fraction - (1 - fraction) * reach) > 0:
                low = self.sure.quantile(below).low
            if (above := fraction + fraction * reach) <= 1:
                high = self.sure.quantile(above).high
        return Estimate.within(guess, low, high)

    def is_certain(self, fraction: float) -> bool:
        return not self._further and self.sure.is_certain(fraction)

    def count_between(self, low: float, high: float) -> Estimate:
        likely, sure, possible = (each.count_between(low, high) for each in self[:3])
        return Estimate.within(likely.value, sure.low, max(sure.low, possible.high) + self.unseen)

    @property
    def _further(self) -> float:
        further: float = _count(self.possible).value - _count(self.sure).value + self.unseen
        return further


def _count(distribution: Distribution) -> Estimate:
    return distribution.count_between(-math.inf, math.inf)


def describe(call: Call, kind: str, distribution: Callable[[Any], Distribution]) -> Expression:
    argument = bare(call.argument)
    listed = isinstance(argument, exp.Array)
    points = [_number(node) for node in (argument.expressions if listed else [argument])]
    if len(points) > limits.MAX_POINTS:
        raise SketchwoodError(
            f"the list has {len(points):,} numbers, and the limit is {limits.MAX_POINTS:,}."
        )
    if call.function == "histogram":
        if not listed or (kind == "integer" and any(point % 1 for point in points)):
            raise unsupported(argument, f"List the bins' upper ends, each of them {kind} like {call.field}.")
        return Expression("map", lambda row: _histogram(distribution(row), sorted(set(points)), kind))
    if not points or not all(0 <= point <= 1 for point in points):
        raise SketchwoodError(f"a quantile is from 0 to 1, not {text_of(argument)}.")

    def quantiles(row: Any) -> list[Value]:
        return [_quantile(distribution(row), point, kind) for point in points]

    if listed:
        return Expression("list", lambda row: None if (found := quantiles(row))[0] is None else found)
    return Expression(kind, lambda row: quantiles(row)[0])


def check_precision(distribution: Distribution, kind: str, points: list[Any]) -> None:
    """Sketches hold doubles, which cannot tell large neighbouring integers apart."""
    reach = max(-distribution.least, distribution.most)
    if kind == "integer" and min(reach, max(map(abs, points), default=0)) >= EXACT_INTEGERS:
        raise SketchwoodError("integers from 2^53 cannot be counted by range.")


def _quantile(distribution: Distribution, fraction: float, kind: str) -> Value:
    value = (whole if kind == "integer" else settled)(distribution.quantile(fraction))
    # Where values repeat, the bounds can meet without proving anything.
    return value if distribution.is_certain(fraction) else bounds_of(value)


def _histogram(distribution: Distribution, points: list[float], kind: str) -> dict[str, Value] | None:
    """Bins as DuckDB has them: keyed by their upper ends, with one more only if values lie beyond."""
    check_precision(distribution, kind, points)
    if _count(distribution).high == 0:
        return None
    bins, low = {}, -math.inf
    for point in points:
        bins[str(int(point) if kind == "integer" else float(point))] = distribution.count_between(low, point)
        low = math.nextafter(point, math.inf)
    if (beyond := distribution.count_between(low, math.inf)).high:
        bins[str(2**63 - 1) if kind == "integer" else "inf"] = beyond
    return {name: settled(count) for name, count in bins.items()}


def _number(node: Node) -> Any:
    if (value := Compiler(0).typed(node, *NUMBERS).run(None)) is None:
        raise unsupported(node, "Write a number.")
    return value

"""Aggregates over the rows whose key is, or is not, in a subquery."""

import base64
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from sqlglot import exp

from sketchwood.algorithms.sketches.columns import Hashes, Mask
from sketchwood.algorithms.sketches.estimate import Estimate
from sketchwood.algorithms.sketches.key_sample import FEW_KEYS, Column, KeySample
from sketchwood.algorithms.sketches.theta import ALL, ThetaSketch
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.engine.cells.distinct import PerKey, Theta
from sketchwood.workers.query import limits
from sketchwood.workers.query.bounded import Value, settled, whole
from sketchwood.workers.query.calls import Call
from sketchwood.workers.query.conditions import Restriction
from sketchwood.workers.query.context import Context
from sketchwood.workers.query.expressions import NUMBERS, Compiler, Expression
from sketchwood.workers.query.source import Row, Selection, Source
from sketchwood.workers.query.syntax import Node, only, unsupported


class Membership:
    """A condition on which sets a key is in. The sets are read when it is first applied."""

    def __init__(self, context: Context, restriction: Restriction | None) -> None:
        self._context, self._kind = context, restriction.kind if restriction else ""
        self._queries: list[Node] = []
        self._chooses = Compiler(context.now, self._resolve).all_of(restriction.nodes if restriction else ())
        if restriction and not restriction.by_identity:
            raise unsupported(
                restriction.nodes[0], "A key can only be tested with IN (SELECT ...) and IS NULL."
            )
        if len(self._queries) > limits.MAX_SUBQUERIES:
            raise SketchwoodError(f"a condition has more than {limits.MAX_SUBQUERIES} subqueries, the limit.")

    @property
    def theta(self) -> int:
        return min((keys.theta for keys in self._sets), default=ALL)

    def chosen(self, hashes: Hashes) -> Mask:
        """Tests each combination of sets once. Its bit 0 says that the key is NULL."""
        combinations = (hashes == 0).astype(np.int64)
        for bit, keys in enumerate(self._sets, 1):
            combinations |= keys.contains(hashes).astype(np.int64) << bit
        passing = [each for each in np.unique(combinations).tolist() if self._chooses.run(each) is True]
        return np.isin(combinations, passing)

    def of_keys(self, keys: ThetaSketch) -> ThetaSketch:
        if not len(keys.hashes) and keys.theta == ALL:
            return keys
        return keys.holding(
            keys.hashes[self.chosen(keys.hashes)], min(keys.theta, self.theta), keys.size, keys.kind
        )

    @cached_property
    def _sets(self) -> list[ThetaSketch]:
        sets = [self._context.key_set(query) for query in self._queries]
        for keys in sets:
            check_same_type(self._kind, keys.kind)
        return sets

    def _resolve(self, node: Node) -> Expression | None:
        if isinstance(node, exp.Column):
            return Expression(self._kind, lambda combination: None if combination & 1 else True)
        if not (isinstance(node, exp.In) and node.args.get("query")):
            return None
        if not isinstance(only(node, "this", "query").this.unnest(), exp.Column):
            raise unsupported(node, "Write key IN (SELECT key FROM ...).")
        self._queries.append(node.args["query"])
        bit = len(self._queries)

        def is_member(combination: int) -> bool | None:
            if combination & 1:  # NULL is in no empty set, and may be in any other
                return None if self._sets[bit - 1].estimate().high else False
            return bool(combination >> bit & 1)

        return Expression("boolean", is_member)


class KeyColumns:
    """Aggregates for each key, from a rollup's `per`."""

    def __init__(self, source: Source, selection: Selection, key: str, membership: Membership) -> None:
        self._source, self._key, self._membership = source, key, membership
        self._feed, self._fields = source.feed(selection, PerKey, key), source.rollup.per.get(key, ())

    def index(self, field: str | None) -> int:
        """The column that counts the field's values. The next one sums them."""
        if field is None:
            return 0
        self._source.need(PerKey, self._key, field, met=field in self._fields)
        return 1 + 2 * self._fields.index(field) if field in self._fields else 0

    def read(self, row: Row) -> tuple[KeySample, Mask]:
        sketch = self._feed(row)
        sample = sketch.sample(len(self._fields)).below(self._membership.theta if sketch.image else ALL)
        return sample, self._membership.chosen(sample.hashes)


def measure(source: Source, call: Call, selection: Selection, restriction: Restriction) -> Expression | None:
    key, membership = restriction.field, Membership(source.context, restriction)
    if call.field == key and call.function in ("distinct", "theta_sketch"):
        keys = keys_feed(source, selection, key)
        if call.function == "theta_sketch":
            return exported(lambda row: membership.of_keys(keys(row)))
        return Expression(
            "integer", lambda row: count_keys(source.context, membership.of_keys(keys(row)), keys(row))
        )
    counts_keys = call.function == "count" and call.field == key
    if not counts_keys and not is_additive(call, source):
        return None
    columns = KeyColumns(source, selection, key, membership)
    index = columns.index(None if counts_keys else call.field)
    kind = result_type(call, source)

    def run(row: Row) -> Value:
        sample, chosen = columns.read(row)
        chosen = chosen & (sample.hashes != 0) if counts_keys else chosen
        warn_if_few(source.context, sample.theta, int(chosen.sum()))
        counts = sample.column(index)
        if call.function == "count":
            return settled(sample.rows(counts, chosen))
        if call.function == "avg":
            return settled(sample.ratio(sample.column(index + 1), counts, chosen))
        return total(sample, sample.column(index + 1), chosen & (counts.values > 0), kind)

    return Expression(kind, run)


def is_additive(call: Call, source: Source) -> bool:
    numeric = call.field is None or source.types[call.field] in NUMBERS
    return numeric and call.function in ("count", "sum", "avg")


def result_type(call: Call, source: Source) -> str:
    return {"count": "integer", "avg": "number"}.get(call.function) or source.types[str(call.field)]


def total(sample: KeySample, column: Column, chosen: Mask, kind: str) -> Value:
    if sample.exact and not chosen.any():
        return None
    return (whole if kind == "integer" else settled)(sample.total(column, chosen))


def keys_feed(source: Source, selection: Selection, key: str) -> Callable[[Row], ThetaSketch]:
    """A Tuple sketch holds a Theta sketch, and will do where the rollup has none."""
    if source.keeps(Theta, key) or not source.keeps(PerKey, key):
        return source.feed(selection, Theta, key)
    tuples = source.feed(selection, PerKey, key)
    return lambda row: tuples(row).keys()


def count_keys(context: Context, keys: ThetaSketch, within: ThetaSketch | None = None) -> Value:
    warn_if_few(context, keys.theta, len(keys.hashes))
    value, low, high = keys.estimate()
    if within is not None and within.theta == ALL:
        high = min(high, len(within.hashes))
    return settled(Estimate.within(value, min(low, len(keys.hashes)) if low >= high else low, high))


def warn_if_few(context: Context, theta: int, kept: int) -> None:
    if theta < ALL and kept < FEW_KEYS:
        context.warn(
            f"Fewer than {FEW_KEYS} sampled keys match, so go by the bounds and not the estimate. "
            "A smaller distinct_error samples more."
        )


def check_same_type(first: str | None, second: str | None) -> None:
    if first != second:
        raise SketchwoodError(f"cannot match {first} keys with {second} keys. Give both fields one type.")


def exported(sketch: Callable[[Any], Any]) -> Expression:
    def encode(row: Any) -> str:
        try:
            return base64.b64encode(sketch(row).to_datasketches()).decode()
        except ValueError as error:
            raise SketchwoodError(f"cannot export this sketch: {error}.") from error

    return Expression("sketch", encode)

"""Aggregates over the rows whose key is, or is not, in a subquery."""

import base64
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from sqlglot import exp

from sketchwood.algorithms.core.columns import Hashes, Mask
from sketchwood.algorithms.sketches.estimate import Estimate
from sketchwood.algorithms.sketches.key_sample import FEW_KEYS, KeyColumn, KeySample
from sketchwood.algorithms.sketches.theta import ALL, ThetaSketch
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.rollups.summaries.per_key import PerKey
from sketchwood.workers.rollups.summaries.theta import Theta
from sketchwood.workers.sql import limits
from sketchwood.workers.sql.bounded import Value, bounds_of, settled, whole
from sketchwood.workers.sql.calls import Call
from sketchwood.workers.sql.conditions import Restriction
from sketchwood.workers.sql.context import Context
from sketchwood.workers.sql.expressions import NUMBERS, Compiler, Expression
from sketchwood.workers.sql.gathered import LIKELY, POSSIBLY, SURELY, GroupRow
from sketchwood.workers.sql.key_sets import KeySet, certain
from sketchwood.workers.sql.source import RollupSource, Selection
from sketchwood.workers.sql.syntax import Node, only, unsupported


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
    def is_certain(self) -> bool:
        return all(keys.is_certain for keys in self._sets)

    @property
    def theta(self) -> int:
        return min((sketch.theta for keys in self._sets for sketch in keys[:3]), default=ALL)

    def chosen(self, hashes: Hashes, membership: int) -> Mask:
        """Runs the condition once for each combination of sets that a key is in. Bit 0 marks NULL."""
        sketches = [sketch for keys in self._sets for sketch in keys[:3]]
        inside = {sketch: sketch.contains(hashes) for sketch in dict.fromkeys(sketches)}
        combination = (hashes == 0).astype(np.int64)
        for bit in inside.values():  # numbered afresh each time, so that the numbers stay small
            combination = 2 * combination + bit
            combination = (np.cumsum(np.bincount(combination) > 0) - 1)[combination]
        example = np.zeros(combination.max(initial=-1) + 1, np.int64)
        example[combination] = np.arange(len(hashes))
        bits = [hashes == 0, *(inside[sketch] for sketch in sketches)]
        truths = (self._chooses.run([bit[key] for bit in bits]) for key in example)
        passing = [at for at, truth in enumerate(truths) if bounds_of(truth)[membership] is True]
        return np.isin(combination, passing)

    def of_keys(self, keys: ThetaSketch, membership: int) -> ThetaSketch:
        if not len(keys.hashes) and keys.theta == ALL:
            return keys
        chosen = keys.hashes[self.chosen(keys.hashes, membership)]
        return keys.holding(chosen, min(keys.theta, self.theta), keys.size, keys.kind)

    def of_cells(self, keys: Callable[[GroupRow], ThetaSketch], row: GroupRow) -> KeySet:
        gathered = row.gathered[0]
        if gathered.is_whole and self.is_certain:
            return certain(self.of_keys(keys(row), LIKELY))
        sure, possible = keys(row), keys(row.widest())
        likely = self.of_keys(sure if gathered.likely_share < 0.5 else possible, LIKELY)
        return KeySet(likely, self.of_keys(sure, SURELY), self.of_keys(possible, POSSIBLY), gathered.unseen)

    @cached_property
    def _sets(self) -> list[KeySet]:
        sets = [self._context.key_set(query) for query in self._queries]
        for keys in sets:
            check_same_type(self._kind, keys.sure.kind)
        return sets

    def _resolve(self, node: Node) -> Expression | None:
        if isinstance(node, exp.Column):
            return Expression(self._kind, lambda bits: None if bits[0] else True)
        if not (isinstance(node, exp.In) and node.args.get("query")):
            return None
        if not isinstance(only(node, "this", "query").this.unnest(), exp.Column):
            raise unsupported(node, "Write key IN (SELECT key FROM ...).")
        self._queries.append(node.args["query"])
        index = len(self._queries) - 1

        def is_member(bits: list[bool]) -> Value:
            keys = self._sets[index]
            if bits[0]:  # NULL is in no empty set, and may be in any other
                if not (keys.possible.estimate().high or keys.unseen):
                    return False
                return None if keys.sure.estimate().high else Estimate(None, False, True)
            likely, sure, possible = map(bool, bits[1 + 3 * index : 4 + 3 * index])
            return settled(Estimate.within(likely, sure, possible or sure or keys.unseen > 0))

        return Expression("boolean", is_member)


class KeyColumns:
    """Aggregates for each key, from a rollup's `per`."""

    def __init__(self, source: RollupSource, selection: Selection, key: str, membership: Membership) -> None:
        self._source, self._key, self._membership = source, key, membership
        self._feed = source.feed(selection, PerKey, key)
        self._fields = source.rollup.keyed("per").get(key, ())

    def index(self, field: str | None) -> int:
        """The column that counts the field's values. The next one sums them."""
        if field is None:
            return 0
        self._source.need(PerKey, self._key, field, met=field in self._fields)
        return 1 + 2 * self._fields.index(field) if field in self._fields else 0

    def read(self, row: GroupRow) -> tuple[KeySample, Mask]:
        sketch = self._feed(row)
        sample = sketch.sample(len(self._fields)).below(self._membership.theta if sketch.serialized else ALL)
        return sample, self._membership.chosen(sample.hashes, row.membership)


def measure(
    source: RollupSource, call: Call, selection: Selection, restriction: Restriction
) -> Expression | None:
    key, membership = restriction.field, Membership(source.context, restriction)
    if call.field == key and call.function in ("distinct", "theta_sketch"):
        keys = keys_feed(source, selection, key)
        if call.function == "theta_sketch":
            return exported(lambda row: membership.of_keys(keys(row), row.membership))
        return Expression(
            "integer",
            lambda row: count_keys(source.context, membership.of_keys(keys(row), row.membership), keys(row)),
        )
    counts_keys = call.function == "count" and call.field == key
    if not counts_keys and not is_additive(call, source):
        return None
    columns = KeyColumns(source, selection, key, membership)
    index = columns.index(None if counts_keys else call.field)
    kind = result_type(call, source)

    def run(row: GroupRow) -> Value:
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


def is_additive(call: Call, source: RollupSource) -> bool:
    numeric = call.field is None or source.types[call.field] in NUMBERS
    return numeric and call.function in ("count", "sum", "avg")


def result_type(call: Call, source: RollupSource) -> str:
    return {"count": "integer", "avg": "number"}.get(call.function) or source.types[str(call.field)]


def total(sample: KeySample, column: KeyColumn, chosen: Mask, kind: str) -> Value:
    if sample.exact and not chosen.any():
        return None
    return (whole if kind == "integer" else settled)(sample.total(column, chosen))


def keys_feed(source: RollupSource, selection: Selection, key: str) -> Callable[[GroupRow], ThetaSketch]:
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


def count_members(context: Context, keys: KeySet, within: ThetaSketch | None) -> Value:
    if keys.is_certain:
        return count_keys(context, keys.sure, within)
    likely, sure, possible = (bounds_of(count_keys(context, sketch, within)) for sketch in keys[:3])
    return settled(Estimate.within(likely.value, sure.low, max(sure.low, possible.high) + keys.unseen))


def cannot_bound(function: str) -> SketchwoodError:
    return SketchwoodError(
        f"{function} has no bounds, and it is not certain which rows count. Begin and end the time range on "
        "the edges of buckets that are kept, or wait until the rollup has caught up."
    )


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

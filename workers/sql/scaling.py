"""Aggregates over a sample of keys, scaled up to all keys."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from sketchwood.algorithms.core.columns import Floats, Hashes, Ints
from sketchwood.algorithms.sketches.estimate import UNKNOWN, Estimate
from sketchwood.algorithms.sketches.key_sample import FEW_KEYS, KeyColumn, KeySample
from sketchwood.algorithms.sketches.theta import ALL, ThetaSketch
from sketchwood.workers.sql.aggregates import aggregated
from sketchwood.workers.sql.calls import QUANTILES, AggregateCall
from sketchwood.workers.sql.relations import LazyColumn, OrNull, Relation, Sampling
from sketchwood.workers.sql.sketches import cannot_bound, distribution_of, runs_in, settled
from sketchwood.workers.sql.syntax import call, column, unsupported

_HEAVY = 0.2  # one key's share of the sum of squares, past which the sample's variance tells little


def scaled(
    rows: Relation,
    keys: Sequence[str],
    calls: Mapping[str, AggregateCall],
    weights: Sequence[str],
    ratios: Mapping[str, tuple[str, str]],
) -> Relation:
    """Aggregates each key's rows, and then estimates from those. `ratios` are of two of the calls."""
    sampling, name_of, of_keys = rows.sampling, rows.context.database.name, dict(calls)
    assert sampling
    counts = {
        name: name_of()
        for name, each in calls.items()
        if each.function not in ("count", "sum", "distinct", "min", "max")
    }
    for name, each in calls.items():
        if name in counts:
            if each.function not in (*QUANTILES, "histogram", "avg", "theta_sketch") or each.is_idempotent:
                hint = "Over a sample of keys, ask for count, sum, avg, min, max, a quantile or a histogram."
                raise unsupported(call(each.function, *each.arguments), hint)
            of_keys[name] = each._replace(
                function="sum" if each.function == "avg" else "max", arguments=each.arguments[:1]
            )
            of_keys[counts[name]] = of_keys[name]._replace(function="count")
    others = [n for n, c in calls.items() if c.function == "distinct" and not sampling.is_key(c.arguments[0])]
    for name in others:
        of_keys[name] = calls[name]._replace(
            function="list", arguments=(exp.Distinct(expressions=[*calls[name].arguments]),)
        )
    each_key = aggregated(rows, [*keys, sampling.key], of_keys, weights)
    scale, number = _Scale(each_key, table := each_key.table(), sampling), name_of()
    each_key.attach(table, {number: np.arange(len(table))})
    each_key.sampling, each_key.trusting = None, False
    placeholder = AggregateCall(
        "", (column(number),), reader=lambda inputs: LazyColumn(inputs, iter, pa.null(), False)
    )
    if keys:
        groups = aggregated(each_key, keys, {"": placeholder})
        inputs = groups.pending.pop("").inputs[:2]
    else:
        everyone = pa.ListArray.from_arrays([0, len(table)], np.arange(len(table)))
        groups, inputs = Relation.of(rows.context, pa.table({number: everyone})), [number]

    def add(name: str, kind: pa.DataType, value: Any) -> None:
        def values(table: pa.Table) -> Iterator[Any]:
            for lists in zip(*(runs_in(table[each]) for each in inputs), strict=True):
                rows.context.database.check_time()
                yield value(np.concatenate(lists))

        groups.pending[name] = LazyColumn(inputs, values, kind, True)

    for name, each in calls.items():
        source = (
            each.arguments[0].name
            if each.arguments and (each.summed or not weights)
            else "".join(weights[:1])
        )
        scale.totals[name] = (
            sampling.totals.get(source)
            if len(weights) == 1 or (each.function in ("sum", "avg") and not weights)
            else None
        )
        kind = scale.kind(name)
        scale.once_a_key.update(
            [name] * (each.function == "distinct" or (sampling.is_unique and not weights))
        )
        if each.function == "theta_sketch":
            add(name, pa.binary(), partial(scale.export, counts[name]))
        elif name in others:
            add(name, pa.int64(), partial(scale.values_seen, name))
        elif each.function in ("min", "max"):
            add(name, scale.table[name].type, partial(scale.extreme, name, each.function))
        elif each.function == "avg":
            add(name, pa.float64(), partial(scale.ratio, name, counts[name]))
        elif name in counts:
            arrow_type, describe = distribution_of(rows.context.database, each, kind)
            add(name, arrow_type, lambda at, f=describe, n=name: f(_KeyDistribution(scale, n, counts[n], at)))
        else:
            add(
                name,
                pa.int64() if kind == "integer" else pa.float64(),
                partial(scale.total, name, each.function),
            )
    for name, pair in ratios.items():
        add(name, pa.float64(), partial(scale.ratio, *pair))
    groups.trusting = rows.trusting
    if keys and sampling.theta < ALL:
        groups.resolve(list(groups.pending))
        groups.reshape([*keys, *calls, *ratios]).add_unseen(math.inf)
    return groups


class _Scale:
    """Estimates from a table that has a row for each group and key. `at` are the rows of one group."""

    def __init__(self, relation: Relation, table: pa.Table, sampling: Sampling) -> None:
        self.relation, self.table, self.sampling = relation, table, sampling
        self.hashes: Hashes = table[sampling.key].fill_null(0).to_numpy().view(np.uint64)
        self.totals: dict[str, tuple[Hashes, Floats, Floats] | None] = {}
        self.once_a_key: set[str] = set()  # the counts to which no key adds more than 1
        self._sides: dict[str, list[Floats]] = {}
        self._populations: dict[str, tuple[Hashes, Any]] = {}

    def kind(self, name: str) -> str:
        kind = self.table[name].type
        return "integer" if pa.types.is_integer(kind) or getattr(kind, "scale", None) == 0 else "number"

    def sides(self, name: str, at: Ints) -> list[Floats]:
        """Each key's value and bounds, with NaN for NULL, and its doubt."""
        if name not in self._sides:
            term = self.relation.term(name)
            value, low, high = (
                self.table[part].cast(pa.float64(), safe=False).to_numpy() for part in term[:3]
            )
            doubt = np.zeros(len(value)) if term.is_exact else self.table[term.doubt].to_numpy()
            low, high = (
                np.where((doubt > 0) & np.isnan(end), sign, end)
                for end, sign in ((low, -np.inf), (high, np.inf))
            )
            self._sides[name] = [value, low, high, doubt]
        return [side[at] for side in self._sides[name]]

    def sample(self, at: Ints, *columns: tuple[str, Floats]) -> tuple[KeySample, Any, list[KeyColumn]]:
        """The group's keys among the stream's, whose sums show how heavy a key that was missed may be."""
        hashes, theta = self.hashes[at], self.sampling.theta
        known = {name: totals for name, _ in columns if (totals := self.totals.get(name))}
        for name, (keys, sums, _) in known.items():
            if name not in self._populations:
                everyone, numbers = np.unique(np.r_[keys[keys < theta], self.hashes], return_inverse=True)
                self._populations[name] = (
                    everyone,
                    np.bincount(numbers, np.r_[sums[keys < theta], 0.0 * self.hashes]),
                )
        everyone = self._populations[next(iter(known))][0] if known else np.unique(hashes)
        places, chosen, found = everyone.searchsorted(hashes), np.zeros(len(everyone), np.bool_), []
        chosen[places] = True
        for name, values in columns:
            has_others = name in known and len(self._populations[name][0]) == len(everyone)
            others = self._populations[name][1] if has_others else np.full(len(everyone), float(bool(known)))
            buckets = (
                known[name][2]
                if has_others
                else np.full(128, len(everyone) * ALL / theta / 128)
                if known
                else None
            )
            found.append(
                KeyColumn(
                    np.where(chosen, np.bincount(places, np.nan_to_num(values), len(everyone)), others),
                    buckets,
                )
            )
        return KeySample(theta, everyone, np.empty((len(everyone), 0)), None), chosen, found

    def total(self, name: str, function: str, at: Ints) -> Any:
        *sides, doubt = self.sides(name, at)
        self._warn_if_few(int(np.count_nonzero(np.nan_to_num(sides[0]))))

        def estimate(values: Floats) -> Estimate:
            values = np.nan_to_num(values, posinf=np.inf, neginf=-np.inf)
            if np.isinf(values).any():
                return UNKNOWN
            if np.isin(values, (0, 1)).all() and not (function == "sum" and self.totals.get(name)):
                found = self.count(at[values > 0])
                most = self.sampling.most_keys if name in self.once_a_key and function != "sum" else math.inf
                return Estimate.within(found.value, min(found.low, most), min(found.high, most))
            sample, chosen, (column,) = self.sample(at[values != 0], (name, values[values != 0]))
            value, low, high = self._opened(name, sample.total(column, chosen), values)
            return Estimate(value, low if function == "sum" else max(low, values.sum()), high)

        value, low, high = map(estimate, sides) if doubt.any() else [estimate(sides[0])] * 3
        found = Estimate.within(value.value or 0, low.low, max(low.low, high.high))
        may_be_null = function == "sum" and (np.isnan(sides[0]) | (doubt == 2)).all()
        found = settled(OrNull(*found), self.kind(name))
        return (
            found
            if may_be_null
            else Estimate(*found)
            if self.sampling.theta < ALL or doubt.any()
            else found.value
        )

    def count(self, at: Ints) -> Estimate:
        hashes = np.sort(self.hashes[at])
        found = KeySample(self.sampling.theta, hashes, np.empty((len(at), 0)), None).count(
            np.ones(len(at), np.bool_)
        )
        return found if found.low < found.high or self.sampling.theta == ALL else found._replace(low=len(at))

    def ratio(self, above: str, below: str, at: Ints) -> Any:
        (sums, *_, doubts), (counts, *_, more) = self.sides(above, at), self.sides(below, at)
        self._warn_if_few(len(at))
        sample, chosen, columns = self.sample(at, (above, sums), (below, counts))
        found = self._opened(above, sample.ratio(columns[0], columns[1], chosen), np.nan_to_num(sums))
        if not (doubts.any() or more.any()):
            return found if self.sampling.theta < ALL else found.value
        (_, a, b), (_, c, d) = (
            Estimate(*np.broadcast_to(self.total(name, "sum", at), 3).tolist()) for name in (above, below)
        )
        ends = [x / y for x in (a, b) for y in (c, d)] if c > 0 and d < math.inf else UNKNOWN[1:]
        return OrNull(found.value, min(ends), max(ends))

    def extreme(self, name: str, function: str, at: Ints) -> Any:
        term, pick = self.relation.term(name), pc.max if function == "max" else pc.min
        value, bound = (
            self.table[part].take(at) for part in (term.value, term.low if function == "max" else term.high)
        )
        bound = bound if term.is_exact else bound.filter(pc.less(self.table[term.doubt].take(at), 2))
        ends = pick(bound).as_py(), None
        return (OrNull if ends[0] is None else Estimate)(
            pick(value).as_py(), *(ends if function == "max" else ends[::-1])
        )

    def values_seen(self, name: str, at: Ints) -> Estimate:
        """The keys that were not sampled may have any number of other values."""
        seen = pc.count_distinct(pc.list_flatten(self.table[name].take(at))).as_py()
        return Estimate(seen, 0 if name in self.relation.estimates else seen, math.inf)

    def export(self, count: str, at: Ints) -> bytes:
        counts, *_, doubt = self.sides(count, at)
        if doubt.any():
            raise cannot_bound("theta_sketch")
        return ThetaSketch.holding(
            np.sort(self.hashes[at[counts > 0]]), self.sampling.theta, 0
        ).to_datasketches()

    def _opened(self, name: str, found: Estimate, values: Floats) -> Estimate:
        """Where one key outweighs the others, a missed one may outweigh it, unless the stream's sums tell."""
        is_heavy = np.abs(values).max(initial=0) ** 2 > _HEAVY * (values**2).sum()
        if self.totals.get(name) or self.sampling.theta == ALL or not is_heavy:
            return found
        low, high = -math.inf if values.min() < 0 else found.low, math.inf if values.max() > 0 else found.high
        return Estimate(found.value, low, high)

    def _warn_if_few(self, keys: int) -> None:
        if self.sampling.theta < ALL and keys < FEW_KEYS:
            self.relation.context.warn(
                f"Fewer than {FEW_KEYS} sampled keys match, so go by the bounds and not the estimate. "
                "A smaller distinct_error samples more."
            )


class _KeyDistribution:
    """Of one value for each key. With several, they would not be an even sample, and nothing is known."""

    def __init__(self, scale: _Scale, name: str, count: str, at: Ints) -> None:
        self._scale, self._at, (self._value, self._low, self._high, self._doubt) = (
            scale,
            at,
            scale.sides(name, at),
        )
        self._is_even = scale.sides(count, at)[2].max(initial=0) <= 1

    def count_between(self, low: float, high: float) -> Estimate:
        surely = (self._low >= low) & (self._high <= high) & (self._doubt < 2)
        masks = (
            (self._value >= low) & (self._value <= high),
            surely,
            (self._high >= low) & (self._low <= high),
        )
        value, least, most = (self._scale.count(self._at[mask]) for mask in masks)
        return Estimate.within(value.value, least.low, most.high if self._is_even else math.inf)

    def quantile(self, fraction: float, interpolates: bool, kind: str) -> Any:
        hashes, may_be_null = self._scale.hashes[self._at], self._doubt == 2
        sample = KeySample(self._scale.sampling.theta, hashes, np.empty((len(hashes), 0)), None)
        sides = (
            self._value,
            np.where(may_be_null, -np.inf, self._low),
            np.where(may_be_null, np.inf, self._high),
        )
        value, low, high = (
            sample.quantile(KeyColumn(side), np.ones(len(side), np.bool_), fraction) for side in sides
        )
        return settled(OrNull(value.value, *((low.low, high.high) if self._is_even else UNKNOWN[1:])), kind)

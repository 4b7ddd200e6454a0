"""A stream as a table of its sampled keys, and aggregates of such a table, scaled up to all keys."""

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
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.rollups.summaries.first_last import FirstLast
from sketchwood.workers.rollups.summaries.per_key import PerKey
from sketchwood.workers.rollups.summaries.present import Present
from sketchwood.workers.rollups.summaries.theta import Theta
from sketchwood.workers.rollups.summaries.totals import Totals
from sketchwood.workers.sql import limits
from sketchwood.workers.sql.aggregates import aggregated
from sketchwood.workers.sql.calls import QUANTILES, AggregateCall
from sketchwood.workers.sql.joins import join
from sketchwood.workers.sql.reading import StreamReading
from sketchwood.workers.sql.relations import LazyColumn, OrNull, Relation, Sampling, Term
from sketchwood.workers.sql.scan import INSTANT, losses_of
from sketchwood.workers.sql.sketches import EXACT_INTEGERS, cannot_bound, distribution_of, runs_in, settled
from sketchwood.workers.sql.syntax import call, column, unsupported


def plan_keys(reading: StreamReading) -> None:
    """Asks for the cheapest summaries that tell all that is wanted of each key."""
    key, kinds = reading.terms.fields[str(reading.key)], reading.terms.types
    summed = [term for _, term in reading.columns if kinds[term] != "time"]
    if reading.time.is_bare and (reading.keeps(FirstLast, key) or not reading.rollup.every):
        reading.summary(FirstLast, key)
    for term in summed:
        reading.summary(PerKey, key)
        if reading.keeps(Totals, term):
            reading.summary(Totals, term)
    if not (summed or FirstLast.setting in reading.need.summaries):
        able = (PerKey, FirstLast) if reading.counts_rows else (Theta, PerKey, FirstLast)
        if (
            reading.summary(kind := next((each for each in able if reading.keeps(each, key)), able[0]), key)
            and kind is Theta
        ):
            reading.summary(Present, key) if reading.keeps(Present, key) else None


def keys_in(reading: StreamReading, cells: Relation) -> Relation:
    """A row for each sampled key of each cell."""
    context, key, time = reading.context, str(reading.key), reading.item.columns[0]
    theta, most_keys, entries, buckets = _entries(reading)
    hashes, hidden, cell = entries["key"], context.database.name(), context.database.name()
    has_times = reading.time.is_bare and "first" in entries
    if has_times and all(reading.terms.types[term] == "time" for _, term in reading.columns):
        entries = _first_and_last_apart(entries)
    columns = {cell: entries["cell"], reading.weight: entries["rows"].astype(np.int64)}
    columns[key] = columns[hidden] = pa.array(entries["key"].view(np.int64), mask=entries["key"] == 0)
    totals = {reading.weight: (entries["key"], entries["rows"], buckets["rows"])} if buckets else {}
    for (part, term), name in reading.columns.items():
        if (kind := reading.terms.types[term]) == "time":
            columns[name] = pa.array(
                entries.get("first" if part == "min" else "last", entries["cell"]), INSTANT
            )
            continue
        count, total = (entries.get(f"{each} {term}", np.zeros(0)) for each in ("count", "sum"))
        if kind == "integer" and np.abs(total).max(initial=0) >= EXACT_INTEGERS:
            raise SketchwoodError(f"a key's sum of {term} is 2^53 or more, and so is not kept exactly.")
        columns[name] = (
            count.astype(np.int64)
            if part == "count"
            else pa.array(total.astype(np.int64) if kind == "integer" else total, mask=count == 0)
        )
        if part == "losses" and len(total):
            least, most, *_ = reading.page.columns[
                reading.summaries[reading.page_type.find(Totals, term)]
            ].arrays  # type: ignore[index]
            columns[name] = losses_of(total, count, least[entries["cell"]], most[entries["cell"]])
        elif buckets:
            totals[name] = hashes, entries[f"{part} {term}"], buckets[f"{part} {term}"]
    if has_times:
        first, last = entries["first"], entries["last"]
        times = (pa.array(each, INSTANT) for each in (first + (last - first) // 2, first, last))
        columns |= dict(zip((time, f"{time}_low", f"{time}_high"), times, strict=True))
        columns[f"{time}_doubt"] = (first < last).astype(np.int32)
    keys = Relation.of(context, pa.table(columns))
    keys.sampling = Sampling(hidden, frozenset({key, hidden}), theta, most_keys, totals)
    cells.reshape(name for name in cells.columns if name not in columns)
    if cells.columns == [reading.cell] and not cells.in_doubt:
        keys.may_doubt = True
        keys.sampling = keys.sampling._replace(is_unique=not has_times and len(reading.page or ()) < 2)
        return keys
    if cells.in_doubt and pc.min(cells.table()[reading.cell]).as_py() == -1:
        keys.add_unseen(1, {cell: Term.exact("-1"), reading.weight: Term.exact("1::BIGINT")})
    rows = join(keys, cells, "inner", [exp.EQ(this=column(cell), expression=column(reading.cell))])
    context.estimated.update([time] * (time in rows.columns))
    rows.may_doubt = True
    return rows


def _entries(reading: StreamReading) -> tuple[int, float, dict[str, Any], dict[str, Floats]]:
    """Theta, the most keys that there can be, the sample's columns, and all keys' sums by bucket."""
    page, key = reading.page, reading.terms.fields[str(reading.key)]
    fields, found, thetas = (
        reading.rollup.keyed(PerKey.setting).get(key, ()),
        dict[type, list[dict[str, Any]]](),
        [],
    )
    names, buckets = ["rows", *(f"{part} {field}" for field in fields for part in ("count", "sum"))], []
    for summary, at in reading.summaries.items():
        for cell in (
            range(len(page)) if page is not None and isinstance(summary, Theta | PerKey | FirstLast) else ()
        ):
            reading.context.database.check_time()
            sketch = summary.family.of([page.columns[at][cell]], summary.size)
            if isinstance(summary, FirstLast):
                theta, hashes, *rest = summary.entries(sketch.serialized)
                own = dict(zip(("rows", "first", "last"), rest, strict=True))
            elif isinstance(summary, PerKey):
                sample = sketch.sample(len(fields))
                theta, hashes, own = (
                    sample.theta,
                    sample.hashes,
                    {n: sample.column(i).values for i, n in enumerate(names)},
                )
                buckets.append(sample.all_buckets)
            else:
                present = reading.summaries.get(reading.page_type.find(Present, key))  # type: ignore[arg-type]
                has_null = (
                    len(sketch.hashes) == 0
                    if present is None
                    else page.columns[present].arrays[0][cell] < page.rows[cell]
                )
                theta, hashes = sketch.theta, np.append(np.zeros(int(has_null), np.uint64), sketch.hashes)
                own = {"rows": np.ones(len(hashes))}
            thetas.append(theta)
            found.setdefault(type(summary), []).append(
                {"key": hashes, "cell": np.full(len(hashes), cell), **own}
            )
    entries = {"key": np.zeros(0, np.uint64), "cell": np.zeros(0, np.int64), "rows": np.zeros(0)}
    theta, most_keys = min(thetas, default=ALL), math.inf
    for parts in found.values():
        hashes = np.concatenate([part["key"] for part in parts])
        most_keys = len(hashes) if theta == ALL else most_keys
        if np.count_nonzero(hashes < theta) > (most := limits.MAX_ROWS // 2):
            theta = int(np.partition(hashes, most)[most])
        entries |= {name: np.concatenate([part[name] for part in parts])[hashes < theta] for name in parts[0]}
    return (
        theta,
        most_keys,
        entries,
        dict(zip(names, sum(each() for each in buckets).T, strict=True)) if buckets else {},
    )


def _first_and_last_apart(entries: dict[str, Any]) -> dict[str, Any]:
    """A key's first row in a cell, its last, and those between. The first two have exact times."""
    rows, first, last = entries["rows"], entries["first"], entries["last"]
    thrice = {name: np.tile(values, 3) for name, values in entries.items()}
    thrice["rows"] = np.r_[np.minimum(rows, 1), rows > 1, np.maximum(rows, 2) - 2]
    thrice["first"], thrice["last"] = np.r_[first, last, first], np.r_[first, last, last]
    return {name: values[thrice["rows"] > 0] for name, values in thrice.items()}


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
            sampling.totals.get(source) if each.function in ("sum", "avg") or weights else None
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
        self._populations: dict[str, tuple[Hashes, Floats]] = {}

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
        self._warn_if_few(np.count_nonzero(np.nan_to_num(sides[0])))

        def estimate(values: Floats) -> Estimate:
            values = np.nan_to_num(values, posinf=np.inf, neginf=-np.inf)
            if np.isinf(values).any():
                return UNKNOWN
            if function != "sum" and values.max(initial=0) <= 1:
                found = self.count(at[values > 0])
                most = self.sampling.most_keys if name in self.once_a_key else math.inf
                return Estimate.within(found.value, min(found.low, most), min(found.high, most))
            sample, chosen, (column,) = self.sample(at[values != 0], (name, values[values != 0]))
            value, low, high = sample.total(column, chosen)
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
        found = sample.ratio(*columns, chosen)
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

"""A stream as a table of its sampled keys."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from sketchwood.algorithms.core.columns import Floats
from sketchwood.algorithms.sketches.theta import ALL
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.rollups.summaries.first_last import FirstLast
from sketchwood.workers.rollups.summaries.per_key import PerKey
from sketchwood.workers.rollups.summaries.present import Present
from sketchwood.workers.rollups.summaries.theta import Theta
from sketchwood.workers.rollups.summaries.totals import Totals
from sketchwood.workers.sql import limits
from sketchwood.workers.sql.joins import join
from sketchwood.workers.sql.reading import StreamReading
from sketchwood.workers.sql.relations import Relation, Sampling, Term
from sketchwood.workers.sql.scan import INSTANT, losses_of
from sketchwood.workers.sql.sketches import EXACT_INTEGERS
from sketchwood.workers.sql.syntax import column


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
            at = reading.summaries[reading.page_type.find(Totals, term)]
            least, most, *_ = reading.page.columns[at].arrays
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
                own: dict[str, Any] = dict(zip(("rows", "first", "last"), rest, strict=True))
            elif isinstance(summary, PerKey):
                sample = sketch.sample(len(fields))
                theta, hashes, own = (
                    sample.theta,
                    sample.hashes,
                    {n: sample.column(i).values for i, n in enumerate(names)},
                )
                buckets.append(sample.all_buckets)
            else:
                present = reading.summaries.get(reading.page_type.find(Present, key))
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
        dict(zip(names, np.sum([each() for each in buckets], axis=0).T, strict=True)) if buckets else {},
    )


def _first_and_last_apart(entries: dict[str, Any]) -> dict[str, Any]:
    """A key's first row in a cell, its last, and those between. The first two have exact times."""
    rows, first, last = entries["rows"], entries["first"], entries["last"]
    thrice = {name: np.tile(values, 3) for name, values in entries.items()}
    thrice["rows"] = np.r_[np.minimum(rows, 1), rows > 1, np.maximum(rows, 2) - 2]
    thrice["first"], thrice["last"] = np.r_[first, last, first], np.r_[first, last, last]
    return {name: values[thrice["rows"] > 0] for name, values in thrice.items()}

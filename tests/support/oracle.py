"""The real engine and DuckDB on the same rows, asked the same SQL."""

import math
import re
from collections import Counter
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
from sqlglot import parse_one

from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.schemas.stream import condition_column
from sketchwood.workers.sql import answer
from tests.support.backfill import backfilling_view
from tests.support.engine import batch_of, ingest
from tests.support.layered import layered_view

ARROW_TYPES = {"text": pa.string(), "number": pa.float64(), "integer": pa.int64(), "boolean": pa.bool_()}
_EXACT_SPELLINGS = {
    r"approx_quantile\(": "quantile_disc(",
    r"approx_count_distinct\(": "count(DISTINCT ",
}


@contextmanager
def both(text, tables, state, partitions=1, backfill=None, layered=False, **options):
    """`tables` has each stream's columns, with the event time as `ts`. DuckDB always has all the rows."""
    pipeline, truth, batches = parse_pipeline(text), duckdb.connect(config={"threads": 1}), {}
    truth.execute("SET TimeZone = 'UTC'")
    for name, columns in tables.items():
        fields = pipeline.streams[name].fields
        rows = pa.record_batch({f: pa.array(columns[f], ARROW_TYPES[kind]) for f, kind in fields.items()})
        times = pa.array(columns["ts"]).cast(pa.timestamp("us", "UTC"))
        truth.from_arrow(pa.table(rows).append_column("ts", times)).create(f"all_{name}")
        truth.execute(f"CREATE VIEW {name} AS FROM all_{name} WHERE ts >= coalesce(getvariable('since'), ts)")
        for where in {rollup.where for rollup in pipeline.streams[name].rollups} - {None}:
            truths = truth.sql(f"SELECT ({where}) IS TRUE FROM all_{name}").to_arrow_table()[0]
            rows = rows.append_column(condition_column(where), truths.combine_chunks())
        batches[name] = batch_of(rows, times.cast(pa.int64()).to_numpy())
    if layered:
        yield Oracle(pipeline, layered_view(pipeline, batches, partitions), truth)
        return
    if backfill:
        yield Oracle(pipeline, backfilling_view(pipeline, batches, partitions, backfill, **options), truth)
        return
    with ingest(pipeline, state, batches, partitions, **options).backend.open_view() as view:
        yield Oracle(pipeline, view, truth)


class Oracle:
    def __init__(self, pipeline, view, database):
        self.pipeline, self.view, self.database = pipeline, view, database
        self.tally = Counter()  # of values: exact, held and missed
        self.misses = []

    def ask(self, sql, **options):
        return answer(self.pipeline, self.view, sql, **options)

    def truth(self, sql):
        for spelling, exact in _EXACT_SPELLINGS.items():
            sql = re.sub(spelling, exact, sql)
        return [list(map(_plain, row)) for row in self.database.execute(sql).fetchall()]

    def agree(self, sql):
        """Ours must be DuckDB's answer, row for row, and say that it is exact."""
        ours, truth = self.ask(sql), self.truth(sql)
        assert not any(map(any, ours.bounds)), (sql, ours.bounds)
        assert len(ours.rows) == len(truth), (sql, ours.rows, truth)
        for row, true_row in zip(ours.rows, truth, strict=True):
            self._check(sql, row, None, true_row)
        return ours

    def check_covered(self, sql, keys=0):
        """As `check`, on the rows from the time that the answer says it covers."""
        ours = self.ask(sql)
        self.database.execute("SET VARIABLE since = ?::TIMESTAMPTZ", [ours.covers.start])
        try:
            return self.check(sql, keys, ours)
        finally:
            self.database.execute("RESET VARIABLE since")

    def check(self, sql, keys=0, ours=None, all_groups=True):
        """Matches rows by their first `keys` columns. Exact values must be right; bounds are tallied."""
        ours = ours or self.ask(sql)
        unlimited = re.sub(r" LIMIT \d+( OFFSET \d+)?$", "", sql)
        everything = {tuple(row[:keys]): row for row in self.truth(unlimited)}
        doubtful = any("not certain" in warning for warning in ours.warnings)
        shown = [tuple(row[:keys]) for row in ours.rows]
        assert len(set(shown)) == len(shown), sql
        for key, row, bounds in zip(shown, ours.rows, ours.bounds, strict=True):
            assert key in everything or doubtful or any(bounds), (sql, row)
            if key in everything:
                self._check(sql, row, bounds, everything[key])
        if all_groups and not doubtful:
            expected = (
                [tuple(row[:keys]) for row in self.truth(sql)] if unlimited != sql else list(everything)
            )
            found = [key for key in shown if key in everything]
            is_ordered = parse_one(sql, "duckdb").args.get("order")
            same = found == expected if is_ordered else set(found) == set(expected)
            if any(map(any, ours.bounds)) and (is_ordered or " HAVING " in sql):
                self.tally["held" if same else "missed"] += 1
            else:
                assert same, (sql, shown, expected)
        return ours

    def _check(self, sql, value, bounds, truth):
        if isinstance(value, dict) and isinstance(truth, dict):
            assert set(value) >= set(truth), (sql, value, truth)
            for end, count in value.items():
                self._check(sql, count, bounds and bounds[end], truth.get(end, 0))
        elif isinstance(value, list) and isinstance(truth, list):
            for part in zip(value, bounds or [None] * len(value), truth, strict=True):
                self._check(sql, *part)
        elif bounds is None:
            close = isinstance(truth, float) and value is not None
            assert math.isclose(value, truth, abs_tol=1e-6) if close else value == truth, (sql, value, truth)
            self.tally["exact"] += 1
        elif truth is not None:
            rounding = 1e-9 * abs(truth) if isinstance(truth, float) else None
            low, high = bounds
            above = low is None or (low - rounding if rounding else low) <= truth
            below = high is None or truth <= (high + rounding if rounding else high)
            self.tally["held" if above and below else "missed"] += 1
            self.tally["two-sided"] += None not in bounds
            if not (above and below):
                self.misses.append((sql, value, bounds, truth))


def _plain(value):
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, datetime):
        return value.replace(tzinfo=None).isoformat() + "Z"
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, dict):
        return {str(end): count for end, count in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value

"""Compares an answer with what DuckDB gives on the rows."""

import math
import re
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import NamedTuple

import sqlglot
from sqlglot import exp

AGREEING = ("exact", "within bounds")
_STRETCH = 2  # bounds hold 95% of the time, so only a truth this many times as far away is surely a fault


class Verdict(NamedTuple):
    kind: str  # one of AGREEING, or "unbounded", "other rows", "refused" or "wrong"
    detail: str = ""
    held: int = 0  # bounds that hold the truth
    missed: int = 0


def judge(answer, sql, database):
    sql = re.sub(r"approx_count_distinct\(", "count(DISTINCT ", sql).replace(
        "approx_quantile", "quantile_disc"
    )
    truth = _rows(database, sql)
    candidates = _rows(database, re.sub(r"(?i)\bLIMIT \d+\s*$", "", sql))  # any row that ties may be shown
    if len(answer.columns) != len(database.sql(sql).columns):
        return Verdict("wrong", f"the columns are {answer.columns}")
    rows = [
        list(zip(map(_plain, row, answer.types), bounds, strict=True))
        for row, bounds in zip(answer.rows, answer.bounds, strict=True)
    ]
    cells = [part for row in rows for cell in row for part in _parts(*cell) if part[1]]
    may_differ = bool(cells and answer.warnings)  # which rows are shown may depend on estimates
    misses, strays = [], []
    for row in rows:
        match = _take_match(row, candidates)
        if match is None:
            strays.append(row)
        else:
            misses += [not _fits(*cell, true, 1) for cell, true in zip(row, match, strict=True) if cell[1]]
    if strays or len(rows) != len(truth):
        detail = f"{len(rows)} rows for {len(truth)}; unmatched: {strays[:2]}; left: {candidates[:2]}"
        is_misvalued = any(_keys_match(row, true) for row in strays for true in candidates)
        return Verdict("other rows" if may_differ and not is_misvalued else "wrong", detail)
    for column in _sort_columns(sql, answer.columns):
        if any(row[column][1] for row in rows):
            break
        if not all(_fits(*row[column], true[column], 1) for row, true in zip(rows, truth, strict=True)):
            return Verdict("wrong", f"the order of column {column} differs")
    is_open = any(None in bounds for _, bounds in cells)
    kind = "unbounded" if is_open else "within bounds" if cells else "exact"
    return Verdict(kind, "", misses.count(False), sum(misses))


def _rows(database, sql):
    return [[_plain(value) for value in row] for row in database.sql(sql).fetchall()]


def _plain(value, kind=None):
    if isinstance(value, str) and kind in ("time", "date"):
        value = datetime.fromisoformat(value)
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC)
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day, tzinfo=UTC)
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None  # JSON has no infinity
    return list(map(_plain, value)) if isinstance(value, list) else value


def _parts(value, bounds):
    return zip(value, bounds, strict=True) if isinstance(value, list) and bounds else [(value, bounds)]


def _take_match(row, candidates):
    for stretch in (1, _STRETCH):
        for at, true in enumerate(candidates):
            if all(_fits(*cell, value, stretch) for cell, value in zip(row, true, strict=True)):
                return candidates.pop(at)
    return None


def _keys_match(row, true):
    return all(value == other for (value, bounds), other in zip(row, true, strict=True) if not bounds)


def _fits(value, bounds, true, stretch):
    if isinstance(value, list) and isinstance(true, list):
        parts = zip(value, bounds or [None] * len(value), true, strict=False)
        return len(value) == len(true) and all(_fits(*part, stretch) for part in parts)
    are_numbers = isinstance(value, int | float) and isinstance(true, int | float)
    if value == true or (are_numbers and math.isclose(value, true, rel_tol=1e-9, abs_tol=1e-12)):
        return True
    if not bounds or bounds == [None, None] or true is None:
        return bool(bounds) and bounds == [None, None]
    low, high = (_plain(side, "time" if isinstance(true, datetime) else None) for side in bounds)
    if are_numbers:
        low, high = (None if side is None else value + (side - value) * stretch for side in (low, high))
    return (low is None or low <= true) and (high is None or true <= high)


def _sort_columns(sql, names):
    """The first keys of ORDER BY, for as long as they are among the columns shown."""
    query = sqlglot.parse_one(sql, "duckdb")
    shown = [column.unalias() for column in query.selects]
    for ordered in (query.args.get("order") or exp.Order()).expressions:
        key = ordered.this
        if key.is_int:
            yield int(key.name) - 1
        elif isinstance(key, exp.Column) and not key.table and key.name in names:
            yield names.index(key.name)
        elif key in shown:
            yield shown.index(key)
        else:
            return

"""Prints a query's answer for people or programs."""

import sys
from itertools import zip_longest
from typing import Any, Literal

import msgspec

from sketchwood.schemas.answers import Answer, Covers
from sketchwood.schemas.text import printable
from sketchwood.workers.cli.tables import table_lines
from sketchwood.workers.client.spreadsheet import csv_of

_BAR_WIDTH = 30


def print_answer(answer: Answer, output: Literal["table", "json", "csv"]) -> None:
    if output == "json":
        print(msgspec.json.encode(answer).decode())
        return
    if output == "csv":
        print(csv_of(answer, printable if sys.stdout.isatty() else str), end="")
    else:
        _print_table(answer)
    print_notes(answer)


def print_notes(answer: Answer) -> None:
    """What the answer covers, and its warnings, on standard error."""
    sys.stdout.flush()
    notes = [f"warning: {warning}" for warning in answer.warnings]
    for note in filter(None, [_coverage(answer.covers), *notes]):
        print(printable(note), file=sys.stderr)


def _coverage(covers: Covers) -> str:
    if not covers.offsets:
        return ""
    parts = [f"{covers.start} to {covers.end}"] if covers.start else []
    for stream, offsets in covers.offsets.items():
        partitions = f"{len(offsets)} partition{'s' * (len(offsets) != 1)}"
        parts.append(f"{stream}: {sum(offsets.values()):,} offsets in {partitions}")
    if covers.missing:
        parts.append(f"NOT heard from: {', '.join(covers.missing)}")
    if covers.age_s is not None:
        parts.append(f"{covers.age_s:,.1f} s old")
    return "covers " + "; ".join(parts)


def _print_table(answer: Answer) -> None:
    rows: list[tuple[str, ...]] = []
    for values, bounds in zip(answer.rows, answer.bounds, strict=True):
        rows += zip_longest(*map(_lines, values, bounds), fillvalue="")  # a histogram takes a line a bin
    numeric = [any(type(row[i]) in (int, float) for row in answer.rows) for i in range(len(answer.columns))]
    for line in table_lines(list(map(printable, answer.columns)), rows, numeric):
        print(line)


def _lines(value: Any, bounds: Any) -> list[str]:
    if not isinstance(value, dict):
        return [_shown(value, bounds)]
    labels = ["more" if end in ("inf", str(2**63 - 1)) else f"≤ {end.removesuffix('.0')}" for end in value]
    width, tallest = max(map(len, labels), default=0), max(value.values(), default=0) or 1
    bars = ["█" * round(_BAR_WIDTH * count / tallest) or "▏" * bool(count) for count in value.values()]
    counts = [_shown(count, bounds and bounds[end]) for end, count in value.items()]
    lines = zip(labels, bars, counts, strict=True)
    return [f"{label:>{width}} {bar:<{_BAR_WIDTH}} {count}" for label, bar, count in lines]


def _shown(value: Any, bounds: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value, bounds or [None] * len(value)))}]"
    if bounds:
        low, high = ("?" if side is None else _plain(side, digits=7) for side in bounds)
        return f"~{_plain(value, digits=7)} ({low} to {high})"
    return _plain(value, digits=15)


def _plain(value: Any, digits: int) -> str:
    if value is None or isinstance(value, bool):
        return {None: "NULL", True: "true", False: "false"}[value]
    if isinstance(value, float):
        return f"{value:.{max(digits, min(15, len(f'{value:.0f}') + 1))}g}"
    return printable(str(value))

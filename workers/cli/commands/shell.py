"""Sketches over the lines of files or standard input."""

import gc
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, TypeVar

import typer

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.text import printable

app = typer.Typer()

_PANEL = "Sketches of lines"
S = TypeVar("S")

Files = Annotated[
    list[str] | None, typer.Argument(metavar="[FILE]...", help="Plain or .gz. Default: standard input.")
]


@app.command(rich_help_panel=_PANEL)
def uniq(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ERROR] [FILE]...", help="ERROR is between 0 and 1. Default: 0.01."),
    ] = None,
) -> None:
    """Count distinct lines. Prints: estimate lower upper."""
    with _quick_imports():
        from sketchwood.algorithms.sketches import line_kernels  # noqa: F401
        from sketchwood.algorithms.sketches.theta import ThetaSketch
        from sketchwood.workers.cli.lines import read_lines

    files = arguments or []
    error = float(files.pop(0)) if files and _is_error(files[0]) else 0.01
    print(*_sketch(ThetaSketch, error).update_spans(read_lines(files)).estimate())


@app.command(rich_help_panel=_PANEL)
def top(
    files: Files = None,
    count: Annotated[int, typer.Option("--count", "-n", min=1, help="How many lines.")] = 10,
    error: Annotated[float, typer.Option(help="The widest bounds, as a share of all lines.")] = 0.0001,
) -> None:
    """Find the most frequent lines. Prints: estimate lower upper line."""
    from sketchwood.algorithms.sketches.frequent import FrequentItemsSketch
    from sketchwood.workers.cli.lines import read_lines

    sketch = _sketch(FrequentItemsSketch, error)
    sketch.size, sketch.kind = max(sketch.size, count), "text"
    counters = sketch.update_spans(read_lines(files or [])).counters()
    lines, certain = counters.ranking(count)
    for line in lines:
        shown = printable(line.encode(errors="backslashreplace").decode()) if sys.stdout.isatty() else line
        fields = [*(f"{number:.0f}" for number in counters.estimate(line)), shown]
        sys.stdout.buffer.write("\t".join(fields).encode(errors="surrogateescape") + b"\n")
    if not certain:
        print("warning: the order is not certain, because bounds overlap. Lower --error.", file=sys.stderr)


@app.command(rich_help_panel=_PANEL)
def quantiles(
    files: Files = None,
    at: Annotated[str, typer.Option("--at", "-q", help="Fractions.")] = "0,0.25,0.5,0.75,0.9,0.99,1",
    error: Annotated[float, typer.Option(help="In rank, as a share of all lines.")] = 0.001,
) -> None:
    """Find quantiles of a number a line. Prints: fraction value lower upper."""
    from sketchwood.algorithms.sketches.kll import KllSketch
    from sketchwood.workers.cli.lines import read_numbers

    fractions = [_number(text) for text in at.split(",")]
    if not all(0 <= fraction <= 1 for fraction in fractions):
        raise SketchwoodError(f"--at takes fractions from 0 to 1, such as 0.5,0.99, not {at!r}.")
    sketch = _sketch(KllSketch, error)
    for numbers in read_numbers(files or [], "float64"):
        sketch.update_numbers(numbers)
    if not sketch.serialized:
        raise SketchwoodError("the input has no numbers.")
    for fraction in fractions:
        print(
            *(repr(number).removesuffix(".0") for number in (fraction, *sketch.quantile(fraction))), sep="\t"
        )


@app.command(rich_help_panel=_PANEL)
def missing(
    files: Files = None,
    first: Annotated[
        int | None, typer.Option(help="The first number expected. Default: the least seen.")
    ] = None,
    last: Annotated[int | None, typer.Option(help="The last number expected. Default: the greatest.")] = None,
    capacity: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many stretches to name.")] = 10_000,
) -> None:
    """Name the lost and doubled integers of a sequence, in any order. Prints: missing|doubled N[..M]."""
    from sketchwood.algorithms.sketches.sequence import SequenceSketch
    from sketchwood.workers.cli.lines import read_numbers

    if first is not None and last is not None and first > last:
        raise SketchwoodError("--first is after --last.")
    faults = SequenceSketch(capacity).update_integers(read_numbers(files or [], "int64")).faults(first, last)
    if faults is None:
        raise SketchwoodError(f"more than {capacity:,} stretches are lost or doubled. Raise --capacity.")
    for start, end, times in faults:
        numbers = f"{start}..{end}" if end > start else start
        print("doubled" if times else "missing", numbers, *[f"{times} times"] * (times > 2), sep="\t")


@contextmanager
def _quick_imports() -> Iterator[None]:
    """The garbage collector would walk Numba's objects again and again, and once more on the way out."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _is_error(argument: str) -> bool:
    return 0 < _number(argument) < 1


def _sketch(family: Callable[[float], S], error: float) -> S:
    try:
        return family(error)
    except ValueError as problem:
        raise SketchwoodError(f"{problem}.") from problem

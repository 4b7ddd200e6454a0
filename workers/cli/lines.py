"""Reads files or standard input as blocks of whole lines, in constant memory."""

import codecs
import gzip
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from sketchwood.algorithms.core.columns import Spans, bytes_of
from sketchwood.schemas.errors import SketchwoodError

LONGEST_LINE = 16 << 20
_BLOCK = 1 << 18  # with its lines' positions and hashes, this stays in the processor's cache


class Block(NamedTuple):
    file: str
    data: bytes  # whole lines, padded with zero bytes


def read_blocks(files: Sequence[str], multiple_of: int = 1) -> Iterator[Block]:
    for name in files or ["-"]:
        label = "standard input" if name == "-" else name
        opener: Any = gzip.open if name.endswith(".gz") else open
        try:
            with nullcontext(sys.stdin.buffer) if name == "-" else opener(name, "rb") as file:
                rest = file.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
                while read := file.read(max(_BLOCK, len(rest))):
                    whole = read.rfind(b"\n") + 1
                    if len(rest) + (read.find(b"\n") if whole else len(read)) > LONGEST_LINE:
                        raise SketchwoodError(
                            f"{label}: a line is over the limit of {LONGEST_LINE >> 20} MiB."
                        )
                    if whole:
                        yield Block(label, _padded(rest, memoryview(read)[:whole], multiple_of))
                    rest = read[whole:] if whole else rest + read
                if rest:
                    yield Block(label, _padded(rest, b"\n", multiple_of))
        except (OSError, EOFError, zlib.error) as error:
            raise SketchwoodError(f"{label}: {getattr(error, 'strerror', None) or error}") from error


def read_lines(files: Sequence[str]) -> Iterator[Spans]:
    """The lines that are not empty. Each result is overwritten by the next."""
    from sketchwood.algorithms.sketches.line_kernels import STRIDE, split_lines

    positions = np.empty((2, 0), np.int64)
    for _, block in read_blocks(files, STRIDE):
        if positions.shape[1] <= len(block) // 2:
            positions = np.empty((2, len(block)), np.int64)
        lines = split_lines(data := bytes_of(block), positions[0], positions[1])
        yield Spans(data, positions[0, :lines], positions[1, :lines])


def read_numbers(files: Sequence[str], kind: str) -> Iterator[Any]:
    """Arrays of "float64" or "int64", from a number a line. Empty lines are skipped."""
    import pyarrow as pa
    import pyarrow.compute as pc

    current, first_line = None, 1
    for file, block in read_blocks(files):
        first_line = first_line if file == current else 1
        lines = pc.split_pattern(pa.array([block[:-1]]), b"\n").values.view(pa.string())
        filled = pc.ascii_trim_whitespace(lines)
        try:
            yield _numbers(filled.filter(pc.binary_length(filled).cast(pa.bool_())), kind)
        except ValueError:
            for number, line in enumerate(filled.view(pa.binary()).to_pylist(), first_line):
                _refuse_unless_number(line, kind, f"{file}, line {number:,}")
            raise
        current, first_line = file, first_line + len(lines)


def _numbers(texts: Any, kind: str) -> Any:
    numbers = texts.cast(kind).to_numpy()
    if np.isinf(numbers).any():
        raise ValueError
    return numbers


def _refuse_unless_number(line: bytes, kind: str, where: str) -> None:
    import pyarrow as pa

    text = line.decode(errors="replace")
    try:
        _numbers(pa.array([text or "0"]), kind)
    except ValueError:
        raise SketchwoodError(
            f"{where}: {text[:40]!r} is not {'an integer' if kind == 'int64' else 'a number'}."
        ) from None


def _padded(head: bytes, tail: bytes | memoryview, multiple_of: int) -> bytes:
    return b"".join((head, tail, bytes(-(len(head) + len(tail)) % multiple_of)))

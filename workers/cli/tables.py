"""Plain tables. They are laid out by hand, because rich takes a second for every few thousand rows."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len


def table_lines(
    header: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[bool]
) -> Iterator[str]:
    """Numeric columns are aligned to the right."""
    widths = [max(map(cell_len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, ["─" * width for width in widths], *rows):
        yield "  ".join(map(_padded, row, widths, numeric)).rstrip()


def _padded(text: str, width: int, numeric: bool) -> str:
    gap = " " * (width - cell_len(text))
    return gap + text if numeric else text + gap

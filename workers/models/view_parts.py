"""The text, tables and figures that the views are made of."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from sketchwood.schemas.text import printable

SHOWN = 20


def literal(value: object) -> Text:
    """A value from the data, which must not act as markup or as a terminal's control code."""
    return Text(printable(str(value)))


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def score(value: float | None) -> str:
    return "-" if value is None else f"{value:#.4g}"


def number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.5g}"


def largest(names: Iterable[Any], values: Iterable[float], count: int = 5) -> list[tuple[Any, float]]:
    return sorted(zip(names, values, strict=True), key=lambda pair: -abs(pair[1]))[:count]


def listing(pairs: Iterable[tuple[Any, float]], form: str = "+.2f") -> str:
    return ", ".join(f"{name} {value:{form}}" for name, value in pairs)


def key_name(key: object) -> str:
    return "(all rows)" if key is None else str(key)


def print_table(
    console: Console, headers: Sequence[str], rows: Sequence[Sequence[object]], *, numeric: bool = False
) -> None:
    """If `numeric`, the columns after the first are aligned to the right."""
    table = Table(*(Column(literal(header), overflow="fold") for header in headers), box=box.SIMPLE_HEAD)
    for column in table.columns[1:]:
        column.justify = "right" if numeric else "left"
    for row in rows[:SHOWN]:
        table.add_row(*(literal(number(cell) if isinstance(cell, float) else cell) for cell in row))
    if len(rows) > SHOWN:
        table.caption = f"{len(rows) - SHOWN} more in --json"
    console.print(table)


def print_title(console: Console, description: dict[str, Any], title: str) -> None:
    console.print(literal(f"{description['kind']}: {description['seen']:,} rows, {title}"))
    if not description.get("keying", {"ok": True})["ok"]:
        console.print("The input breaks this model's keying: see the warnings.", style="bold red")


def caption(value: object) -> str:
    """A value from the data, which matplotlib must not read as a formula."""
    return literal(value).plain[:30].replace("$", r"\$")


def panels(figure: Any, count: int = 1) -> Any:
    """Axes side by side on a Matplotlib figure."""
    figure.set_size_inches(6 + 4 * count, 5)
    return figure.subplots(1, count)

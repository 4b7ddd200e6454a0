"""Each portfolio's wealth, against the best rebalanced portfolio in hindsight."""

from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console

from sketchwood.workers.models.view_parts import (
    caption,
    drawing,
    key_name,
    largest,
    listing,
    number,
    print_table,
    print_title,
)

_DRAWN = 10


def show(description: dict[str, Any], console: Console) -> None:
    print_title(console, description, f"{description['strategy']} strategy, starting from a wealth of 1")
    rows = [
        (
            key_name(own["key"]),
            f"{own['seen']:,}",
            own["wealth"],
            " to ".join(dict.fromkeys(map(number, own["best_wealth_bounds"]))),
            listing(largest(description["assets"], own["weights"], 4), ".0%"),
        )
        for own in _richest_first(description)
    ]
    print_table(console, ["key", "periods", "wealth", "best rebalanced", "holds next"], rows)


def plot(description: dict[str, Any], path: Path) -> None:
    drawn, lines = _richest_first(description)[:_DRAWN], []
    with drawing(path) as axes:
        for own in drawn:
            curve = own["curve"]
            periods = [*range(0, own["seen"] + 1, curve["every"]), own["seen"]]
            # Matplotlib finds no ticks for a log axis beyond this range.
            logs = np.clip([0, *curve["log_wealth"], own["log_wealth"]], -200, 200)
            lines += axes.semilogy(periods, np.exp(logs))
            axes.plot(
                own["seen"],
                np.clip(own["best_wealth"], 1e-86, 1e86),
                "*",
                color=lines[-1].get_color(),
                markersize=12,
            )
        axes.yaxis.set_major_formatter("{x:g}")
        if np.ptp(np.log10(axes.get_ylim())) < 1:
            axes.yaxis.set_minor_formatter("{x:g}")
        axes.legend(lines, [caption(key_name(own["key"])) for own in drawn])
        axes.set(xlabel="periods", title="Wealth, and a star for the best rebalanced portfolio in hindsight")


def _richest_first(description: dict[str, Any]) -> list[dict[str, Any]]:
    return sorted(description["portfolios"], key=lambda own: -own["log_wealth"])

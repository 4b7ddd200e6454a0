"""Each portfolio's wealth, against the best rebalanced portfolio in hindsight."""

from typing import Any

import numpy as np
from rich.console import Console

from sketchwood.workers.models import view_parts as parts

_DRAWN = 10


def show(description: dict[str, Any], console: Console) -> None:
    parts.print_title(
        console, description, f"{description['strategy']} strategy, starting from a wealth of 1"
    )
    rows = [
        (
            parts.key_name(own["key"]),
            f"{own['seen']:,}",
            own["wealth"],
            " to ".join(dict.fromkeys(map(parts.number, own["best_wealth_bounds"]))),
            parts.listing(parts.largest(description["assets"], own["weights"], 4), ".0%"),
        )
        for own in _richest_first(description)
    ]
    parts.print_table(console, ["key", "periods", "wealth", "best rebalanced", "holds next"], rows)


def plot(description: dict[str, Any], figure: Any) -> None:
    drawn, lines = _richest_first(description)[:_DRAWN], []
    axes = parts.panels(figure)
    for own in drawn:
        curve = own["curve"]
        periods = [*range(0, own["seen"] + 1, curve["every"]), own["seen"]]
        # Matplotlib finds no ticks for a log axis beyond this range.
        logs = np.clip([0, *curve["log_wealth"], own["log_wealth"]], -200, 200)
        lines += axes.semilogy(periods, np.exp(logs))
        best = np.clip(own["best_wealth"], 1e-86, 1e86)
        axes.plot(own["seen"], best, "*", color=lines[-1].get_color(), markersize=12)
    axes.yaxis.set_major_formatter("{x:g}")
    if np.ptp(np.log10(axes.get_ylim())) < 1:
        axes.yaxis.set_minor_formatter("{x:g}")
    axes.legend(lines, [parts.caption(parts.key_name(own["key"])) for own in drawn])
    axes.set(xlabel="periods", title="Wealth, and a star for the best rebalanced portfolio in hindsight")


def _richest_first(description: dict[str, Any]) -> list[dict[str, Any]]:
    return sorted(description["portfolios"], key=lambda own: -own["log_wealth"])

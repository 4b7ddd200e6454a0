"""What renting and buying cost, against the best in hindsight."""

from typing import Any

import numpy as np
from rich.console import Console

from sketchwood.workers.models.view_parts import caption, key_name, number, panels, print_table, print_title

_COSTS = {"cost": "paid", "best_cost": "best in hindsight", "always_rent_cost": "never buying"}


def show(description: dict[str, Any], console: Console) -> None:
    bought = f"{description['bought']:,} of {description['keying']['keys']:,} keys have bought"
    print_title(console, description, f"{bought} at {number(description['price'])}")
    promise = "1.582 at most on average" if description["randomized"] else "2 at most"
    console.print(f"paid {description['ratio']:.3f} times the best in hindsight ({promise})", highlight=False)
    print_table(console, list(_COSTS.values()), [[description[cost] for cost in _COSTS]])
    rows = [
        (key_name(own["key"]), "owns" if own["owned"] else "rents", *(own[cost] for cost in _COSTS))
        for own in description["busiest"]
    ]
    print_table(console, ["busiest keys", "", *_COSTS.values()], rows)


def plot(description: dict[str, Any], figure: Any) -> None:
    busiest = description["busiest"]
    totals, keys = panels(figure, 2)
    bars = totals.bar(list(_COSTS.values()), [description[cost] for cost in _COSTS], color=["C0", "C1", "C2"])
    totals.bar_label(bars, fmt=number)
    totals.set_title(f"All keys: {description['ratio']:.3f} times the best")
    for place, cost in enumerate(_COSTS):
        keys.barh(np.arange(len(busiest)) + (place - 1) * 0.28, [own[cost] for own in busiest], 0.28)
    keys.set_yticks(range(len(busiest)), [caption(key_name(own["key"])) for own in busiest])
    keys.invert_yaxis()
    keys.set_title("The busiest keys")

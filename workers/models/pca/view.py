"""The global components: how much each explains, and what it is made of."""

from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console

from sketchwood.workers.models.view_parts import (
    caption,
    drawing,
    largest,
    listing,
    percent,
    print_table,
    print_title,
)

_NAMED_FEATURES = 30


def show(description: dict[str, Any], console: Console) -> None:
    components = description["components"]
    print_title(console, description, f"{len(components)} global components")
    rows = [
        (index, _span(*bounds), listing(largest(description["features"], component)))
        for index, (component, bounds) in enumerate(
            zip(components, description["explained_bounds"], strict=True)
        )
    ]
    print_table(console, ["component", "share of the sum of squares", "largest loadings"], rows)
    rows_by_partition = [
        (name, f"{own['seen']:,}", own["directions"], own["delta"])
        for name, own in description["partitions"].items()
    ]
    print_table(console, ["partition", "rows", "directions", "delta"], rows_by_partition)


def plot(description: dict[str, Any], path: Path) -> None:
    features, explained = description["features"], description["explained"]
    with drawing(path, panels=2) as (shares, loadings):
        spreads = [high - low for low, high in description["explained_bounds"]]
        shares.bar(range(len(explained)), explained)
        shares.bar(range(len(explained)), spreads, bottom=explained, color="C0", alpha=0.3)
        shares.set(xlabel="component", title="Share of the sum of squares")
        shares.xaxis.get_major_locator().set_params(integer=True)
        shares.yaxis.set_major_formatter("{x:.0%}")
        if explained:
            image = loadings.imshow(
                np.transpose(description["components"]), "RdBu_r", vmin=-1, vmax=1, aspect="auto"
            )
            loadings.figure.colorbar(image)
        if len(features) <= _NAMED_FEATURES:
            loadings.set_yticks(range(len(features)), map(caption, features))
        loadings.xaxis.get_major_locator().set_params(integer=True)
        loadings.set(xlabel="component", title="Loadings")


def _span(low: float, high: float) -> str:
    return percent(low) if percent(low) == percent(high) else f"{percent(low)} to {percent(high)}"

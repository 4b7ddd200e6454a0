"""The global components: how much each explains, and what it is made of."""

from typing import Any

import numpy as np
from rich.console import Console

from sketchwood.workers.models import view_parts as parts

_NAMED_FEATURES = 30


def show(description: dict[str, Any], console: Console) -> None:
    components = description["components"]
    parts.print_title(console, description, f"{len(components)} global components")
    rows = [
        (index, _span(bounds), parts.listing(parts.largest(description["features"], component)))
        for index, (component, bounds) in enumerate(
            zip(components, description["explained_bounds"], strict=True)
        )
    ]
    parts.print_table(console, ["component", "share of the sum of squares", "largest loadings"], rows)
    rows_by_partition = [
        (name, f"{own['seen']:,}", own["directions"], own["delta"])
        for name, own in description["partitions"].items()
    ]
    parts.print_table(console, ["partition", "rows", "directions", "delta"], rows_by_partition)


def plot(description: dict[str, Any], figure: Any) -> None:
    features, explained = description["features"], description["explained"]
    shares, loadings = parts.panels(figure, 2)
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
        loadings.set_yticks(range(len(features)), map(parts.caption, features))
    loadings.xaxis.get_major_locator().set_params(integer=True)
    loadings.set(xlabel="component", title="Loadings")


def _span(bounds: list[float]) -> str:
    return " to ".join(dict.fromkeys(map(parts.percent, bounds)))

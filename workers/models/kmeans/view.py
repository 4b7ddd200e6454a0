"""The global centres, as a table and as a map."""

from typing import Any

import numpy as np
from rich.console import Console

from sketchwood.workers.models import view_parts as parts

_SHOWN_FEATURES = 6


def show(description: dict[str, Any], console: Console) -> None:
    seen, features = description["seen"], description["features"]
    opened = sum(len(partition["global_centers"]) for partition in description["partitions"].values())
    parts.print_title(
        console, description, f"{len(description['centers'])} global centres from {opened:,} clusters"
    )
    console.print(
        f"mean squared distance from a row to its centre: {parts.number(description['cost'] / max(seen, 1))}",
        highlight=False,
    )
    rows = [
        (index, f"{size:,}", parts.percent(size / seen), *center[:_SHOWN_FEATURES])
        for index, (center, size) in enumerate(zip(description["centers"], description["sizes"], strict=True))
    ]
    parts.print_table(console, ["centre", "rows", "share", *features[:_SHOWN_FEATURES]], rows)
    if len(features) > _SHOWN_FEATURES:
        console.print(f"{len(features) - _SHOWN_FEATURES} more features in --json", highlight=False)
    if full := [name for name, own in description["partitions"].items() if own["full"]]:
        console.print(f"at max_centers, and opening no more: partitions {', '.join(full)}", highlight=False)


def plot(description: dict[str, Any], figure: Any) -> None:
    features, sizes = description["features"], np.array(description["sizes"])
    centers = np.reshape(description["centers"], (len(sizes), len(features)))
    labels = [parts.caption(name) for name in features]
    if len(features) == 1:
        centers, labels = np.column_stack([centers, sizes]), [*labels, "rows"]
    elif len(features) > 2 and len(sizes):
        centers = (centers - centers.mean(axis=0)) / (centers.std(axis=0) + 1e-140)
        centers = centers @ np.linalg.svd(centers).Vh[:2].T
        labels = [f"{nth} principal axis of the standardized centres" for nth in ("first", "second")]
    axes = parts.panels(figure)
    axes.scatter(centers[:, 0], centers[:, 1], 10 + 1500 * sizes / sizes.max(initial=1), alpha=0.4)
    for index, center in enumerate(centers[: parts.SHOWN]):
        axes.annotate(str(index), center, ha="center", va="center")
    axes.margins(0.12)
    axes.set(xlabel=labels[0], ylabel=labels[1], title="Global centres, with area for rows")

"""A linear classifier's scores and its heaviest weights."""

from typing import Any

import numpy as np
from rich.console import Console

from sketchwood.workers.models import classifier_view
from sketchwood.workers.models.view_parts import SHOWN, caption, largest, listing, print_table


def show(description: dict[str, Any], console: Console) -> None:
    classifier_view.show(description, console)
    rows = [
        (own["class"], listing(_heaviest(own, 5), "+.3g"))
        for own in description["weights"]
        if own["features"]
    ]
    if rows:
        print_table(console, ["class", f"heaviest weights, {_unit(description)}"], rows)


def plot(description: dict[str, Any], figure: Any) -> None:
    figure.set_size_inches(14, 9)
    above, below = figure.subfigures(2)
    classifier_view.draw_scores(description, above)
    weights = below.subplots()
    classes = description["weights"][:6]
    heaviest = [name for own in classes for name, _ in _heaviest(own, SHOWN // len(classes))]
    names = list(dict.fromkeys(heaviest))
    for place, own in enumerate(classes):
        height = 0.8 / len(classes)
        places = np.arange(len(names)) - 0.4 + (place + 0.5) * height
        weights.barh(places, [own["features"][name] for name in names], height)
    weights.legend(weights.containers, [caption(own["class"]) for own in classes])
    weights.set_yticks(range(len(names)), map(caption, names))
    weights.invert_yaxis()
    weights.set_title(f"Weights, {_unit(description)}")


def _heaviest(weights: dict[str, Any], count: int) -> list[tuple[Any, float]]:
    return largest(weights["features"], weights["features"].values(), count)


def _unit(description: dict[str, Any]) -> str:
    return "per standard deviation" if description["loss"] == "logistic" else "per unit"

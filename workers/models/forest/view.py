"""What is shown of a tree, and also each member's weight in the busiest partition's forest."""

from typing import Any

from rich.console import Console

from sketchwood.workers.models.trees import view
from sketchwood.workers.models.view_parts import print_table

plot = view.plot


def show(description: dict[str, Any], console: Console) -> None:
    view.show(description, console)
    if description["seen"]:
        pairs = zip(description["partitions"], description["trees"], strict=True)
        _, tree = max(pairs, key=lambda pair: pair[0]["seen"])
        rows = [(each["member"], f"{each['weight']:.2f}") for each in tree["members"]]
        print_table(console, ["member", "weight"], rows)

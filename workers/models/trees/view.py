"""A classifier's scores, its features' importance, the drift events and the busiest partition's tree."""

from typing import Any

from rich.console import Console
from rich.tree import Tree

from sketchwood.workers.models import classifier_view
from sketchwood.workers.models.view_parts import SHOWN, caption, literal, percent, print_table

_SHOWN_EVENTS = 5


def show(description: dict[str, Any], console: Console) -> None:
    classifier_view.show(description, console)
    if not description["seen"]:
        return
    if used := _used_features(description):
        print_table(
            console, ["feature", "importance"], [(name, percent(share)) for name, share in used], numeric=True
        )
    title, root = _busiest_tree(description)
    outline = Tree(title)
    _add_children(outline, root)
    console.print(outline)
    if events := description["drift_events"][-_SHOWN_EVENTS:]:
        rows = [(event["partition"], f"{event['row']:,}", _sentence(event)) for event in events]
        print_table(console, ["partition", "row", "latest drift events"], rows)


def plot(description: dict[str, Any], figure: Any) -> None:
    from sketchwood.algorithms.trees.picture import draw_tree

    figure.set_size_inches(14, 12)
    grid = figure.add_gridspec(2, height_ratios=(1, 2))
    above, below = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    classifier_view.draw_scores(description, above)
    if description["seen"]:
        title, root = _busiest_tree(description)
        tree, importance = below.subplots(1, 2, width_ratios=(6, 1))
        draw_tree(root, tree)
        tree.set_title(title)
        used = _used_features(description)[:SHOWN][::-1]
        importance.barh(range(len(used)), [share for _, share in used])
        importance.set_yticks(range(len(used)), [caption(name) for name, _ in used])
        importance.set_title("Importance")


def _used_features(description: dict[str, Any]) -> list[tuple[str, float]]:
    return [(each["feature"], each["share"]) for each in description["importance"] if each["share"]]


def _busiest_tree(description: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    pairs = zip(description["partitions"], description["trees"], strict=True)
    partition, tree = max(pairs, key=lambda pair: pair[0]["seen"])
    size = f"{tree['nodes']:,} node{'s' * (tree['nodes'] != 1)}"
    return f"The tree of partition {partition['partition']} ({size})", tree["root"]


def _add_children(outline: Tree, node: dict[str, Any]) -> None:
    for child in node.get("children", ()):
        line = literal(child["when"])
        if "children" not in child and child["rows"]:
            line.append(": ").append(literal(child["majority"]).plain, "bold")
            line.append(f" ({child['share']:.0%} of {child['rows']:,} rows)", "dim")
        if "hidden_nodes" in child:
            line.append(f" +{child['hidden_nodes']:,} nodes", "dim")
        _add_children(outline.add(line), child)


def _sentence(event: dict[str, Any]) -> str:
    old, new = event["from"], event["to"]
    if event["event"] == "window":
        return f"errors rose, so the window shrank from {old:,} rows to {new:,}"
    where = f"where {' and '.join(event['path'])}" if event["path"] else "at the root"
    accuracies = f"{percent(old['accuracy'])} to {percent(new['accuracy'])}"
    return f"{where}: {new['test'] or 'a leaf'} replaced {old['test'] or 'a leaf'} ({accuracies})"

"""Draws a tree from its nested data."""

from itertools import count
from pathlib import Path
from textwrap import fill, shorten
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sketchwood.algorithms.trees.reading import mean_text

_TEXT: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 7, "parse_math": False}


def save_tree(root: dict[str, Any], path: Path | str) -> None:
    figure = Figure(figsize=(13, 7), layout="constrained")
    draw_tree(root, figure.subplots())
    figure.savefig(path, dpi=130)


def draw_tree(root: dict[str, Any], axes: Axes) -> None:
    """Each box has the condition that leads to it, and the colour of its commonest class."""
    columns, colours = count(), {}  # type: ignore[var-annotated]

    def draw(node: dict[str, Any], depth: int) -> float:
        below = [draw(child, depth + 1) for child in node.get("children", ())]
        x = (below[0] + below[-1]) / 2 if below else next(columns)
        for child_x in below:
            axes.plot([x, child_x], [-depth, -depth - 1], color="0.6", linewidth=0.8)
        lines = [fill(shorten(node.get("when", "all rows"), 54, placeholder=" ..."), 15)]
        if "mean" in node:
            lines.append(f"{mean_text(node)}\n{node['rows']:,} rows")
        elif node["rows"]:
            label = repr(str(node["majority"]))[1:-1][:14]
            lines.append(f"{label} {node['share']:.0%}\n{node['rows']:,} rows")
        if "hidden_nodes" in node:
            lines.append(f"+{node['hidden_nodes']:,} nodes")
        colour = colormaps["Pastel1"](colours.setdefault(node.get("majority"), len(colours)) % 9)
        axes.text(x, -depth, "\n".join(lines), bbox={"boxstyle": "round", "fc": colour, "ec": "0.5"}, **_TEXT)
        axes.update_datalim([(x - 0.5, 0.4), (x + 0.5, -depth - 0.4)])
        return x

    draw(root, 0)
    axes.autoscale_view()
    axes.set_axis_off()

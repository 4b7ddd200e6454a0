"""A classifier's scores, in tables and as accuracy over time."""

from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from sketchwood.workers.models.view_parts import percent, print_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BASELINES = {"majority": "always the commonest class", "repeat_last_label": "repeat the last label"}
_EVENTS = {"replace": ("subtree replaced", "C3", "v"), "window": ("window shrank", "C1", "|")}


def show(description: dict[str, Any], console: Console) -> None:
    partitions = len(description["partitions"])
    where = f"{partitions} partition{'s' * (partitions != 1)}"
    console.print(f"{description['kind']}: learned {description['seen']:,} rows in {where}", highlight=False)
    scores = Table("each row predicted before it was learned", "", box=box.SIMPLE_HEAD)
    scores.columns[1].justify = "right"
    scores.add_row("accuracy", percent(description["accuracy"]), style="bold")
    scores.add_row("recent accuracy", percent(description["recent_accuracy"]))
    for baseline, name in _BASELINES.items():
        scores.add_row(f"baseline: {name}", percent(description["baselines"][baseline]))
    scores.add_row("kappa", "-" if description["kappa"] is None else f"{description['kappa']:.3f}")
    console.print(scores)

    classes = [
        (str(each["class"]), f"{each['rows']:,}", percent(each["precision"]), percent(each["recall"]))
        for each in sorted(description["classes"], key=lambda each: -each["rows"])
    ]
    print_table(console, ["class", "rows", "precision", "recall"], classes, numeric=True)


def draw_accuracy(description: dict[str, Any], axes: "Axes") -> None:
    history = description["history"]
    axes.plot(
        [point["seen"] for point in history], [point["accuracy"] for point in history], label="accuracy"
    )
    for (baseline, name), style in zip(_BASELINES.items(), ("--", ":"), strict=True):
        if (accuracy := description["baselines"][baseline]) is not None:
            axes.axhline(accuracy, color="0.5", linestyle=style, label=name)
    for kind, (name, colour, marker) in _EVENTS.items():
        if rows := [event["seen"] for event in description["drift_events"] if event["event"] == kind]:
            along_top = axes.get_xaxis_transform()
            axes.plot(rows, [0.97] * len(rows), marker, color=colour, label=name, transform=along_top)
    axes.margins(y=0.12)
    axes.set(xlabel="rows learned", title="Accuracy on rows before they were learned")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter("{x:.0%}")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)

"""A classifier's scores, in tables and as accuracy over time."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from sketchwood.schemas.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN_CLASSES = 20
_BASELINES = {"majority": "always the commonest class", "repeat_last_label": "repeat the last label"}
_EVENTS = {"replace": ("subtree replaced", "C3", "v"), "window": ("window shrank", "C1", "|")}


def literal(value: object) -> Text:
    """A value from the data, which must not act as markup or as a terminal's control code."""
    return Text(printable(str(value)))


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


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

    classes = Table("class", "rows", "precision", "recall", box=box.SIMPLE_HEAD)
    for column in classes.columns[1:]:
        column.justify = "right"
    for each in sorted(description["classes"], key=lambda each: -each["rows"])[:_SHOWN_CLASSES]:
        shares = percent(each["precision"]), percent(each["recall"])
        classes.add_row(literal(each["class"]), f"{each['rows']:,}", *shares)
    if (more := len(description["classes"]) - _SHOWN_CLASSES) > 0:
        classes.caption = f"{more} more in --json"
    console.print(classes)


def plot(description: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4.5), layout="constrained")
    draw_accuracy(description, figure.subplots())
    figure.savefig(path, dpi=130)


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

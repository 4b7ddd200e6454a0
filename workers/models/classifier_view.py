"""A classifier's scores, in tables and in plots."""

from typing import TYPE_CHECKING, Any

from rich.console import Console

from sketchwood.workers.models.view_parts import caption, percent, print_table, score

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BASELINES = {"majority": "always the commonest class", "repeat_last_label": "repeat the last label"}
_EVENTS = {"replace": ("subtree replaced", "C3", "v"), "window": ("window shrank", "C1", "|")}
_SHOWN_THRESHOLDS = (0.01, 0.05, 0.1, 0.2, 0.5, 0.8)
_SAID = "predicted", "actual"


def show(description: dict[str, Any], console: Console) -> None:
    partitions, recent = len(description["partitions"]), description["recent"]
    where = f"{partitions} partition{'s' * (partitions != 1)}"
    console.print(f"{description['kind']}: learned {description['seen']:,} rows in {where}", highlight=False)
    of = ", mean of the classes" if description["positive"] is None else f" of {description['positive']}"
    names = {
        "log_loss": "log loss",
        "constant_log_loss": "baseline: a constant's log loss",
        "roc_auc": f"ROC AUC{of}",
        "pr_auc": f"PR AUC{of}",
    }
    scores = [
        *((name, score(description[key]), score(recent[key])) for key, name in names.items()),
        ("accuracy", percent(description["accuracy"]), percent(description["recent_accuracy"])),
        *(
            (f"baseline: {name}", percent(description["baselines"][key]), "")
            for key, name in _BASELINES.items()
        ),
        ("kappa", score(description["kappa"]), ""),
    ]
    print_table(console, ["each row predicted before it was learned", "all", "lately"], scores, numeric=True)

    classes = [
        (str(each["class"]), f"{each['rows']:,}", *_precision_and_recall(each), score(each["pr_auc"]))
        for each in sorted(description["classes"], key=lambda each: -each["rows"])
    ]
    print_table(console, ["class", "rows", "precision", "recall", "PR AUC"], classes, numeric=True)
    if new := description["new_class_rows"]:
        console.print(f"Rows whose class was new, and which log loss omits: {new:,.0f}.", highlight=False)
    _show_thresholds(description, console)
    calibration = [
        (
            f"{each['from']:g} to {each['to']:g}",
            f"{each['rows']:,.0f}",
            *(percent(each[key]) for key in _SAID),
        )
        for each in description["calibration"]
    ]
    if calibration and len(classes) > 1:
        print_table(console, ["probability", "rows", "predicted", "came true"], calibration, numeric=True)


def draw_scores(description: dict[str, Any], figure: Any) -> None:
    accuracy, calibration, thresholds = figure.subplots(1, 3, width_ratios=(3, 2, 2))
    _draw_accuracy(description, accuracy)
    calibration.plot([0, 1], [0, 1], ":", color="0.5")
    for scores, name, style in ((description, "all rows", "-"), (description["recent"], "lately", "--")):
        calibration.plot(*_columns(scores["calibration"], *_SAID), f"o{style}", markersize=3, label=name)
        for key, colour in (("precision", "C2"), ("recall", "C4")):
            points = _columns(scores["thresholds"], "threshold", key)
            thresholds.plot(*points, style, color=colour, label=f"{key}, {name}")
    if description["threshold"]:
        thresholds.axvline(description["threshold"], color="0.5", linestyle=":")
    of = "" if description["positive"] is None else f" of {caption(description['positive'])}"
    calibration.set(xlabel="predicted", ylabel="came true", title=f"Calibration{of}")
    thresholds.set(xlabel="threshold", title=f"Precision and recall{of}", xlim=(0, 1), ylim=(0, 1.02))
    thresholds.set_visible(bool(description["thresholds"]))
    for axes in (accuracy, calibration, thresholds):
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2, frameon=False)


def _show_thresholds(description: dict[str, Any], console: Console) -> None:
    lately = {each["threshold"]: each for each in description["recent"]["thresholds"]}
    rows = [
        (
            f"{each['threshold']:g}",
            percent(each["flagged"]),
            *_precision_and_recall(each),
            *_precision_and_recall(lately[each["threshold"]]),
        )
        for each in description["thresholds"]
        if each["threshold"] in (*_SHOWN_THRESHOLDS, description["threshold"])
    ]
    if rows:
        headers = ["threshold", "flagged", "precision", "recall", "precision lately", "recall lately"]
        print_table(console, headers, rows, numeric=True)


def _precision_and_recall(scores: dict[str, Any]) -> tuple[str, str]:
    return percent(scores["precision"]), percent(scores["recall"])


def _columns(points: list[dict[str, Any]], *keys: str) -> list[list[Any]]:
    return [[point[key] for point in points] for key in keys]


def _draw_accuracy(description: dict[str, Any], axes: "Axes") -> None:
    axes.plot(*_columns(description["history"], "seen", "accuracy"), label="accuracy")
    for (baseline, name), style in zip(_BASELINES.items(), ("--", ":"), strict=True):
        if (accuracy := description["baselines"][baseline]) is not None:
            axes.axhline(accuracy, color="0.5", linestyle=style, label=name)
    for kind, (name, colour, marker) in _EVENTS.items():
        if rows := [event["seen"] for event in description["drift_events"] if event["event"] == kind]:
            along_top = axes.get_xaxis_transform()
            axes.plot(rows, [0.97] * len(rows), marker, color=colour, label=name, transform=along_top)
    axes.margins(y=0.12)
    axes.set(xlabel="rows learned", title="Accuracy on rows before they were learned")
    axes.locator_params("x", nbins=5)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter("{x:.1%}")

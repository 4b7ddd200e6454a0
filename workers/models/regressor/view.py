"""A regressor's errors beside its baselines', and its tree or its weights."""

from typing import Any

from rich.console import Console

from sketchwood.workers.models.view_parts import SHOWN, caption, largest, number, percent, print_table

_GUESSERS = {"model": "the model", "mean": "the mean", "last_value": "the last value"}


def show(description: dict[str, Any], console: Console) -> None:
    partitions, spans = len(description["partitions"]), (description, description["recent"])
    where = f"{partitions} partition{'s' * (partitions != 1)}"
    console.print(f"{description['kind']}: learned {description['seen']:,} rows in {where}", highlight=False)
    errors = [
        (name, *(_shown(_of(scores, guesser)[key]) for scores in spans for key in ("mae", "rmse")))
        for guesser, name in _GUESSERS.items()
    ]
    print_table(console, ["predicted by", "MAE", "RMSE", "MAE lately", "RMSE lately"], errors, numeric=True)
    intervals = [
        ("targets within", *(percent(scores["covered"]) for scores in spans)),
        ("mean width", *(_shown(scores["width"]) for scores in spans)),
    ]
    print_table(
        console, [f"{100 * description['coverage']:g}% intervals", "all", "lately"], intervals, numeric=True
    )
    title, features = _features(description)
    if features:
        form = percent if "trees" in description else number
        print_table(
            console, ["feature", title], [(name, form(value)) for name, value in features], numeric=True
        )
    if description.get("trees"):
        title, tree = _busiest_tree(description)
        print_table(console, [title], [[rule] for rule in tree["rules"]])


def plot(description: dict[str, Any], figure: Any) -> None:
    has_tree = bool(description.get("trees"))
    figure.set_size_inches(14, 12 if has_tree else 8)
    layout = [["mae", "rmse", "covered"], ["tree", "tree", "features"] if has_tree else ["features"] * 3]
    axes = figure.subplot_mosaic(layout, height_ratios=(1, 1 + has_tree))
    history = description["history"]
    seen = [point["seen"] for point in history]
    for key in ("mae", "rmse"):
        for (guesser, name), style in zip(_GUESSERS.items(), ("-", "--", ":"), strict=True):
            axes[key].plot(seen, [_of(point, guesser)[key] for point in history], style, label=name)
        axes[key].set(title=f"{key.upper()} on rows before they were learned", ylim=(0, None))
    axes["mae"].legend(frameon=False)
    axes["covered"].plot(seen, [point["covered"] for point in history])
    axes["covered"].axhline(description["coverage"], color="0.5", linestyle="--")
    axes["covered"].set(title="Targets within their intervals", ylim=(0, 1.02))
    axes["covered"].yaxis.set_major_formatter("{x:.0%}")
    for key in layout[0]:
        axes[key].set_xlabel("rows learned")
        axes[key].locator_params("x", nbins=5)
        axes[key].xaxis.set_major_formatter("{x:,.0f}")
    title, features = _features(description)
    axes["features"].barh(range(len(features)), [value for _, value in features])
    axes["features"].set_yticks(range(len(features)), [caption(name) for name, _ in features])
    axes["features"].invert_yaxis()
    axes["features"].set_title(title.capitalize())
    if has_tree:
        from sketchwood.algorithms.trees.picture import draw_tree

        title, tree = _busiest_tree(description)
        draw_tree(tree["root"], axes["tree"])
        axes["tree"].set_title(title)


def _of(scores: dict[str, Any], guesser: str) -> Any:
    return scores["baselines"].get(guesser, scores)


def _shown(value: float | None) -> str:
    return "-" if value is None else number(value)


def _features(description: dict[str, Any]) -> tuple[str, list[tuple[Any, float]]]:
    title, listed, key = "weight per standard deviation", description.get("weights"), "weight"
    if listed is None:
        title, listed, key = "importance", description["importance"], "share"
    used = [each for each in listed if each[key]]
    return title, largest([each["feature"] for each in used], [each[key] for each in used], SHOWN)


def _busiest_tree(description: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    pairs = zip(description["partitions"], description["trees"], strict=True)
    partition, tree = max(pairs, key=lambda pair: pair[0]["seen"])
    return f"The first tree of partition {partition['partition']}", tree

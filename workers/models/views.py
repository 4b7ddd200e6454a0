"""Shows a model's description to people. Each kind's view.py has `show` and `plot`."""

from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from rich.console import Console

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.model_kinds import kind_entry
from sketchwood.workers.models.view_parts import print_table, score

_PICTURES = (".png", ".svg", ".pdf")
_SCORE_NAMES = {
    "mae": "MAE",
    "mse": "mean squared error",
    "roc_auc": "ROC AUC",
    "pr_auc": "PR AUC",
    "constant_log_loss": "log loss of a constant",
}


def show_model(description: dict[str, Any], console: Console) -> None:
    _view(description).show(description, console)


def show_comparison(comparison: dict[str, Any], console: Console) -> None:
    rows = [
        [_SCORE_NAMES.get(key, key.replace("_", " ")), *map(score, values)]
        for key, values in comparison["scores"].items()
    ]
    print_table(
        console, [f"on the same {comparison['rows']:,} rows", *comparison["models"]], rows, numeric=True
    )
    if comparison["from"]:
        span = f"{comparison['from']} to {comparison['to']}"
        console.print(f"They have not both scored every row. These are from {span}.", highlight=False)


def plot_model(description: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    if path.suffix.lower() not in _PICTURES:
        raise SketchwoodError(f"{path}: a plot's name must end in one of {', '.join(_PICTURES)}.")
    figure = Figure(layout="constrained")
    _view(description).plot(description, figure)
    try:
        figure.savefig(path, dpi=130)
    except OSError as error:
        raise SketchwoodError(f"{path}: {error.strerror}") from error


def _view(description: dict[str, Any]) -> ModuleType:
    folder = kind_entry(description["kind"], "target" in description).folder
    return import_module(f"{__package__}.{folder}.view")

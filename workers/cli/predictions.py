"""Predictions as a table for people. It is printed as the rows come, so a file of any size fits."""

import sys
from collections.abc import Sequence
from typing import Any

from sketchwood.schemas.text import printable
from sketchwood.workers.client.models import Prediction

_WIDEST = 30
_SHOWN_CLASSES = 3


class PredictionTable:
    def __init__(self) -> None:
        self._rows = 0
        self._widths: dict[str, int] = {}

    def add(self, predictions: Sequence[Prediction]) -> None:
        rows = [{key: _cell(key, value) for key, value in each.items()} for each in predictions]
        lines = []
        if not self._widths and (scored := [row for row in rows if "error" not in row]):
            widest = {key: max(len(row[key]) for row in scored) for key in scored[0]}
            self._widths = {key: max(len(key), min(width, _WIDEST)) for key, width in widest.items()}
            lines.append(self._line("row", {key: key for key in self._widths}))
        lines += [self._line(str(number), row) for number, row in enumerate(rows, self._rows + 1)]
        self._rows += len(rows)
        sys.stdout.writelines(lines)

    def _line(self, number: str, row: dict[str, str]) -> str:
        if "error" in row:
            return f"{number:>7}  rejected: {row['error']}\n"
        cells = "  ".join(row[key].ljust(width) for key, width in self._widths.items())
        return f"{number:>7}  {cells.rstrip()}\n"


def _cell(key: str, value: Any) -> str:
    if key == "probabilities":
        likeliest = sorted(value, key=value.get, reverse=True)[:_SHOWN_CLASSES]
        return printable(", ".join([f"{label} {value[label]:.1%}" for label in likeliest]))
    if key == "reason":
        return printable(" and ".join(value["path"]) or "always")
    if isinstance(value, list):
        return " ".join(f"{number:.4g}" for number in value)
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.6g}" if isinstance(value, float) else printable(str(value))

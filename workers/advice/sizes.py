"""About how large a rollup would be, worked out without building it."""

from typing import NamedTuple

from sketchwood.workers.advice.outline import Kept, Outline

_CELL, _GROUP, _EXACT = 20, 6, 16  # bytes of a cell's key and times, a value in `by`, an exact summary
_WEIGHT = 9  # bytes more for each key, for each term that is listed under it


class SketchSize(NamedTuple):
    entry: int  # bytes
    most_entries: int  # at the default accuracy
    is_by_value: bool = True  # an entry for each distinct value, and not for each row


_SKETCHES = {
    "distinct": SketchSize(8, 8_192),
    "per": SketchSize(9, 8_192),
    "first_last": SketchSize(24, 8_192),
    "frequent": SketchSize(20, 1_000),
    "weighted": SketchSize(20, 1_000),
    "turnstile": SketchSize(100, 1_000),
    "quantiles": SketchSize(8, 2_750, False),
    "sample": SketchSize(12, 100, False),
    "sequence": SketchSize(8, 13_750, False),
}


def cell_bytes(outline: Outline, rows: float = float("inf"), values: dict[str, float] | None = None) -> float:
    """Of a cell with this many rows, and with these numbers of distinct values. By default, a full one."""
    size = float(_CELL + _GROUP * len(outline.by))
    for setting, term in dict.fromkeys(each[:2] for each in outline.kept):
        weights = sum(each.weight is not None for each in outline.kept if each[:2] == (setting, term))
        size += _EXACT * (1 + weights)
        if sketch := _SKETCHES.get(setting):
            entries = (values or {}).get(term, rows) if sketch.is_by_value else rows
            size += min(entries, sketch.most_entries) * (sketch.entry + _weight_bytes(setting) * weights)
    return size


def counts_values(kept: Kept) -> bool:
    return kept.setting in _SKETCHES and _SKETCHES[kept.setting].is_by_value


def _weight_bytes(setting: str) -> int:
    """Sums share their key's entry in a sample of keys. Top values have a sketch for each."""
    return _WEIGHT if setting == "per" else _SKETCHES[setting].entry


def as_size(size: float) -> str:
    unit, scale = next(
        ((u, s) for u, s in (("GB", 1e9), ("MB", 1e6), ("KB", 1e3)) if size >= s), ("bytes", 1)
    )
    return f"{float(f'{size / scale:.2g}'):,g} {unit}"

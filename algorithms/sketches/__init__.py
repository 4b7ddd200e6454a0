"""Small, mergeable summaries of a stream. Each is imported on first use, since some need Numba."""

from importlib import import_module
from typing import Any

_MODULES = {
    "CountMinSketch": "count_min",
    "Estimate": "estimate",
    "FrequentItemsSketch": "frequent",
    "HllSketch": "hll",
    "KllSketch": "kll",
    "SampleSketch": "sample",
    "SequenceSketch": "sequence",
    "ThetaSketch": "theta",
    "TupleSketch": "tuples",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

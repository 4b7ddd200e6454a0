"""Sketches, trees and online learners. Arrays in, arrays out; no Kafka."""

from importlib import import_module
from typing import Any

_FAMILIES = ("sketches", "trees", "online", "forest", "regression")


def __getattr__(name: str) -> Any:
    """Find a public class in its family on first use, because importing Numba takes a while."""
    if name[:1].isupper():
        for family in _FAMILIES:
            module = import_module(f"{__name__}.{family}")
            if name in getattr(module, "__all__", ()):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

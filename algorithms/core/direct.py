"""Calls a kernel without Numba's dispatch on argument types, which costs more than learning a row."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from numba import typeof

P = ParamSpec("P")
R = TypeVar("R")


def direct(kernel: Callable[P, R]) -> Callable[P, R]:
    """Nothing is checked: every call must have the first one's types, and its arrays' layouts."""
    compiled: Any = None

    def call(*arguments: P.args, **_: P.kwargs) -> R:
        nonlocal compiled
        compiled = compiled or kernel.compile(tuple(map(typeof, arguments)))  # type: ignore[attr-defined]
        return compiled(*arguments)  # type: ignore[no-any-return]

    return call

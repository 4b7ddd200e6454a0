"""Compiles kernels that allocate nothing, and loads them from Numba's cache quickly."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numba.core.caching import FunctionCache
from numba.cpython.unsafe import numbers
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])

# Numba compiles a helper again for each width of integer, and each constant, that it is called with.
wide = cast(Callable[[Any], int], np.int64)

# Numba's own annotations count an intrinsic's hidden first argument.
instruction: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic
leading_zeros: Callable[..., Any] = numbers.leading_zeros
trailing_zeros: Callable[..., Any] = numbers.trailing_zeros


class _QuickCache(FunctionCache):
    """Numba imports all of its compiler before it reads the cache, in case the code needs its runtime.

    That is half of all the time that `sketchwood uniq` takes on ten million lines.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]


def _compiled(function: F, **options: bool) -> F:
    # With no runtime, arrays are not reference-counted, which would cost more than a hash or a tree's step.
    shared: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    return cast(F, njit(**shared)(function))


def kernel(function: F) -> F:
    """May be called from Python."""
    compiled: Any = _compiled(function, nogil=True)
    compiled._cache = _QuickCache(function)  # type: ignore[no-untyped-call]
    return cast(F, compiled)


def helper(function: F) -> F:
    """Called from kernels only, and cached as part of them."""
    return _compiled(function, no_cpython_wrapper=True)


def inlined(function: F) -> F:
    """A helper that runs for every row."""
    return _compiled(function, no_cpython_wrapper=True, forceinline=True)

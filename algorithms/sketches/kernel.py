"""Compiles kernels that allocate nothing, and loads them from Numba's cache quickly."""

from collections.abc import Callable
from typing import Any, TypeVar

from numba import njit
from numba.core.caching import FunctionCache
from numba.cpython.unsafe import numbers
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])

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


def kernel(function: F) -> F:
    """With no runtime, arrays are not reference-counted either, which would cost more than a hash."""
    compiled: Any = njit(nogil=True, _nrt=False)(function)  # type: ignore[call-overload]
    compiled._cache = _QuickCache(function)  # type: ignore[no-untyped-call]
    return compiled  # type: ignore[no-any-return]

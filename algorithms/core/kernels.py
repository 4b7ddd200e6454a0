"""The decorators that compile functions with Numba. Compiled code cannot allocate: callers pass arrays."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.cpython.unsafe import numbers
from numba.extending import intrinsic

from sketchwood.algorithms.core.compiler import KernelCompiler

F = TypeVar("F", bound=Callable[..., Any])

# Numba compiles a helper again for each width of integer, and each constant, that it is called with.
wide = cast(Callable[[Any], int], np.int64)

# Numba's own annotations count an intrinsic's hidden first argument.
instruction: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic
leading_zeros: Callable[..., Any] = numbers.leading_zeros
trailing_zeros: Callable[..., Any] = numbers.trailing_zeros

_PACKAGE = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^(?:from|import) sketchwood\.([\w.]+)(?: import (\([^)]*|.*))?", re.MULTILINE)


def kernel(function: F, **options: Any) -> F:
    """May be called from Python, and is cached on disk."""
    compiled: Any = _compiled(function, nogil=True, **options)
    with suppress(RuntimeError):  # no cache folder is writable, so each process compiles for itself
        compiled._cache = _KernelCache(function)  # type: ignore[no-untyped-call]
    return cast(F, compiled)


def fastmath_kernel(*flags: str) -> Callable[[F], F]:
    """A kernel whose floating-point operations LLVM may reorder ("reassoc") or fuse ("contract")."""
    return partial(kernel, fastmath=set(flags))


def helper(function: F) -> F:
    """Called from kernels only, and cached as part of them."""
    return _compiled(function, no_cpython_wrapper=True)


def inlined(function: F) -> F:
    """A helper that runs for every row."""
    return _compiled(function, no_cpython_wrapper=True, forceinline=True)


def expanded(function: F) -> F:
    """A helper that is compiled as its caller's own code, so it may return a view. Slow to compile."""
    return _compiled(function, inline="always")


def _compiled(function: F, **options: Any) -> F:
    # With no runtime, arrays are not reference-counted, which would cost more than a hash or a tree's step.
    shared: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    return cast(F, njit(pipeline_class=KernelCompiler, **shared)(function))


@cache
def _source_digest(path: Path) -> str:
    """Of a module, and of every module of this package that it imports at its top, however indirectly."""
    paths, digest = [path], sha256()
    for each in paths:
        source, imported = _read_module(each)
        digest.update(source)
        paths.extend(other for other in imported if other not in paths)
    return digest.hexdigest()[:16]


@cache
def _read_module(path: Path) -> tuple[bytes, list[Path]]:
    source = path.read_bytes()
    candidates: list[Path] = []
    for module, names in _IMPORT.findall(source):
        stem = _PACKAGE.joinpath(*module.decode().split("."))
        files = ["__init__", *re.findall(r"\w+", names.decode())] if stem.is_dir() else []
        candidates += [stem.with_suffix(".py"), *(stem / f"{name}.py" for name in files)]
    return source, list(filter(Path.is_file, candidates))


class _CacheFiles(CompileResultCacheImpl):
    """Numba checks only a kernel's own file, so it would keep old copies of callees and constants."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        self._filename_base += "-" + _source_digest(Path(function.__code__.co_filename))


class _KernelCache(FunctionCache):
    _impl_class = _CacheFiles

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Skips Numba's import of its whole compiler, which would double the time of `sketchwood uniq`."""
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]

"""Numba's compiler, without the work that kernels do not need.

Numba optimizes each function and makes machine code of it, and does both again inside each of its callers.
Python calls only kernels, so here a helper stays as plain LLVM IR until a kernel takes it in.
"""

# mypy: disable-error-code="no-untyped-call"

import logging
import math
import sys
import time
from types import SimpleNamespace
from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typed_passes import NopythonRewrites

log = logging.getLogger(__name__)

_SHOW_EVERY_S = 3


class _Progress:
    """Shown in the log if one is kept, and otherwise on a terminal."""

    def __init__(self) -> None:
        self._functions, self._shown_at = 0, -math.inf

    def advance(self) -> None:
        if time.monotonic() - self._shown_at >= _SHOW_EVERY_S:
            self._shown_at = time.monotonic()
            news = f"{self._functions} functions so far" if self._functions else "later runs will reuse them"
            if log.isEnabledFor(logging.INFO):
                log.info("Compiling kernels: %s.", news)
            elif sys.stderr and sys.stderr.isatty():
                print(f"Compiling kernels: {news}.", file=sys.stderr)
        self._functions += 1


class KernelCompiler(Compiler):
    _progress = _Progress()

    def compile_extra(self, func: Any) -> Any:
        self._progress.advance()
        state = self.state
        library = _HelperLibrary if state.flags.no_cpython_wrapper else _KernelLibrary
        state.library = library(state.targetctx.codegen(), func.__qualname__)
        state.library.enable_object_caching()
        return super().compile_extra(func)

    def define_pipelines(self) -> Any:
        """Without the fusing of array expressions, which allocate and so are in no kernel."""
        [pipeline] = super().define_pipelines()
        pipeline.passes = [each for each in pipeline.passes if each[0] is not NopythonRewrites]
        return [pipeline]


class _Library(JITCodeLibrary):
    _codegen: Any

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout


class _HelperLibrary(_Library):
    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self.finalize()
        self._codegen = SimpleNamespace(set_env=lambda *_: None)  # Numba would write into the machine code
        return 0


class _KernelLibrary(_Library):
    def finalize(self) -> None:
        """Takes in each helper that the kernel reaches, once."""
        self._exported = {each.name for each in self.get_defined_functions()}
        reached = list(dict.fromkeys(self._linking_libraries))
        for library in reached:
            if isinstance(library, _HelperLibrary):
                self._final_module.link_in(library._final_module, preserve=True)
                reached += [each for each in dict.fromkeys(library._linking_libraries) if each not in reached]
        self._linking_libraries = [each for each in reached if not isinstance(each, _HelperLibrary)]
        super().finalize()

    def _optimize_final_module(self) -> None:
        """One pass. Numba's first only prepares the pruning of reference counts, and kernels have none."""
        for function in self.get_defined_functions():
            if function.name not in self._exported:
                function.linkage = Linkage.internal  # so that it is dropped once it has been inlined
        passes = self._codegen._pass_builder()
        passes.getModulePassManager().run(self._final_module, passes)

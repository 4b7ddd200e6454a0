"""Kernels take in helpers that have no machine code of their own, and say that they are being compiled."""

import logging
import sys

import numpy as np
import pytest

from sketchwood.algorithms.core import compiler
from sketchwood.algorithms.core.kernels import helper, inlined, kernel


@pytest.fixture(autouse=True)
def fresh(monkeypatch, tmp_path):
    monkeypatch.setattr(compiler.KernelCompiler, "_progress", compiler._Progress())
    monkeypatch.setattr("numba.core.config.CACHE_DIR", str(tmp_path))


def compile_something():
    @kernel
    def double(x):
        return 2 * x

    assert double(2) == 4


def test_helpers_may_share_a_helper_call_themselves_call_a_kernel_and_raise():
    @kernel
    def first(values):
        return values[0]

    @inlined
    def checked(values, at):
        if at >= len(values):
            raise IndexError("past the end")
        return max(values[at], first(values))

    @helper
    def total(values, count):
        return 0 if count == 0 else checked(values, count - 1) + total(values, count - 1)

    @helper
    def last(values):
        return checked(values, len(values) - 1)

    @kernel
    def both(values, count):
        return total(values, count) + last(values)

    @kernel
    def other(values):
        return last(values) + checked(values, 1)

    values = np.array([3, 1, 4, 5])
    assert (both(values, 3), other(values), first(values)) == (3 + 3 + 4 + 5, 5 + 3, 3)
    with pytest.raises(IndexError, match="past the end"):
        both(values, 5)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_compiling_is_shown_on_a_terminal_and_not_in_a_pipe(is_terminal, capsys, caplog, monkeypatch):
    caplog.set_level(logging.WARNING, "sketchwood")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    compile_something()
    assert capsys.readouterr() == ("", "Compiling kernels: later runs will reuse them.\n" * is_terminal)


def test_compiling_is_shown_in_a_workers_log_and_then_not_on_the_terminal_too(capsys, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "sketchwood")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    compile_something()
    assert caplog.messages == ["Compiling kernels: later runs will reuse them."]
    assert "Compiling" not in capsys.readouterr().err

"""Gathers the commands, and turns a user's mistake into one message."""

import gc
import io
import os
import sys
from importlib import import_module
from pkgutil import iter_modules

import typer

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.cli import commands


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Ask Kafka topics in SQL, and learn models that follow them.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for module in iter_modules(commands.__path__):
        app.add_typer(import_module(f"{commands.__name__}.{module.name}").app)
    return app


def main() -> None:
    # Imports, Numba and batches each make tens of thousands of objects. Collecting among them is wasted time.
    gc.set_threshold(200_000)
    # Idle BLAS threads spin, and a result's last bits would depend on their number.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # With an allocator of its own, Arrow keeps freed memory that NumPy and RocksDB could have used.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Like files, the output is UTF-8 whatever the locale: ASCII cannot hold every answer.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            errors = "backslashreplace" if stream is sys.stderr else "surrogateescape"
            stream.reconfigure(encoding="utf-8", errors=errors)
    try:
        build_app()(prog_name="sketchwood")
    except SketchwoodError as error:
        sys.exit(f"error: {error}")

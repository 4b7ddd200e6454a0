"""Numba's cache serves a kernel only while every source that it depends on is unchanged."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
KERNELS = "from sketchwood.algorithms.core.kernels import helper, kernel\n"
SOURCES = {
    "algorithms/core/constant.py": "STEP = 1\n",
    "algorithms/core/callee.py": KERNELS
    + "from sketchwood.algorithms.core import (\n    constant,\n)\n"
    + "@helper\ndef callee(x):\n    return x + constant.STEP\n",
    "algorithms/caller.py": KERNELS
    + "from sketchwood.algorithms.core.callee import callee\n"
    + "@kernel\ndef caller(x):\n    return callee(x)\n",
}
CALL = "from sketchwood.algorithms.caller import caller; print(caller(10), len(caller.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    package = tmp_path / "sketchwood"
    shutil.copytree(ROOT / "algorithms", package / "algorithms", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "__init__.py").touch()
    for name, source in SOURCES.items():
        (package / name).write_text(source)
    return package


def result_and_cache_hits(package, **variables):
    env = os.environ | {"PYTHONPATH": str(package.parent), "NUMBA_CACHE_DIR": ""} | variables
    done = subprocess.run([sys.executable, "-B", "-c", CALL], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return tuple(map(int, done.stdout.split()))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_kernel_is_compiled_again_when_and_only_when_what_it_imports_changes(package):
    assert result_and_cache_hits(package) == (11, 0)
    edit(package / "algorithms/trees/step.py", "@kernel", "@helper")
    for path in package.rglob("*.py"):
        os.utime(path, (1, 1))  # as when an image's layers are copied
    assert result_and_cache_hits(package) == (11, 1)
    edit(package / "algorithms/core/callee.py", "x + ", "x - ")
    assert result_and_cache_hits(package) == (9, 0)
    edit(package / "algorithms/core/constant.py", "1", "2")
    assert result_and_cache_hits(package) == (8, 0)


def test_a_kernel_runs_where_no_cache_can_be_written(package):
    blocked = package / "algorithms/__pycache__"
    blocked.touch()  # a file in the folder's place stops root too
    assert result_and_cache_hits(package, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == (11, 0)


def test_kernels_are_declared_only_through_the_shared_decorators():
    sources = [path for folder in ("algorithms", "workers") for path in (ROOT / folder).rglob("*.py")]
    assert [path.name for path in sources if "njit" in path.read_text()] == ["kernels.py"]

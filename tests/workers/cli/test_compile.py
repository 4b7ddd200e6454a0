import subprocess
import sys

# Kernels that another kernel calls are compiled into it, so only those that Python calls are looked at.
UNCOMPILED = """
import importlib, pkgutil
from numba.core.dispatcher import Dispatcher
import sketchwood.algorithms, sketchwood.workers.agents, sketchwood.workers.rollups
from sketchwood.workers.cli.main import build_app

build_app()(["compile"], standalone_mode=False)
kernels = {
    value
    for package in (sketchwood.algorithms, sketchwood.workers.agents, sketchwood.workers.rollups)
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + ".")
    for value in vars(importlib.import_module(module.name)).values()
    if isinstance(value, Dispatcher)
}
inner = {name for kernel in kernels for name in kernel.py_func.__code__.co_names}
assert len(kernels) > 50
print(*sorted(k.__name__ for k in kernels if not k.signatures and k.__name__ not in inner))
"""


def test_the_images_build_step_compiles_every_kernel():
    done = subprocess.run([sys.executable, "-c", UNCOMPILED], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == []

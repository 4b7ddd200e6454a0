import subprocess
import sys

# Kernels that another kernel calls are compiled into it, so only those that Python calls are looked at.
UNCOMPILED = """
import gc, importlib, pkgutil
from numba.core.dispatcher import Dispatcher
from sketchwood import algorithms
from sketchwood.workers import models, rollups
from sketchwood.workers.cli.main import build_app

build_app()(["compile"], standalone_mode=False)
modules = {
    importlib.import_module(module.name).__name__
    for package in (algorithms, models, rollups)
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + ".")
}
gc.unfreeze()  # `uniq` freezes the collector
dispatchers = [each for each in gc.get_objects() if isinstance(each, Dispatcher)]  # `direct` hides some
kernels = [(each.__name__, each) for each in dispatchers if each.py_func.__module__ in modules]
inner = {name for _, kernel in kernels for name in kernel.py_func.__code__.co_names}
assert len(kernels) > 50
outer = [kernel for name, kernel in kernels if name not in inner]
outer = [kernel for kernel in outer if not kernel.targetoptions.get("no_cpython_wrapper")]
print(*sorted(kernel.__name__ for kernel in outer if not kernel.signatures))
"""


def test_the_images_build_step_compiles_every_kernel():
    done = subprocess.run([sys.executable, "-c", UNCOMPILED], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == []

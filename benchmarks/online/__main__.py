"""The online learners beside their peers: `python -m benchmarks.online [linear|kmeans|pca|portfolio]...`."""

import sys
from importlib import import_module

from threadpoolctl import threadpool_limits

for name in sys.argv[1:] or ["linear", "kmeans", "pca", "portfolio"]:
    module = import_module(f"benchmarks.online.{name}")
    with threadpool_limits(1):  # after the import, which loads the libraries to limit
        module.main()

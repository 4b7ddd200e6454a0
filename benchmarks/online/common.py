"""The data sets, timer and tables that these benchmarks share."""

import math
import time
from functools import cache

import numpy as np
from river import datasets
from sklearn.datasets import load_digits

from benchmarks.reference.tables import print_header, print_row


@cache
def real_rows():
    """Data sets that ship inside scikit-learn and River, unscaled and in their own order."""
    streams = {"shuttle": datasets.Shuttle(), "segment": datasets.ImageSegments()}
    rows = {name: np.array([list(x.values()) for x, _ in data], float) for name, data in streams.items()}
    return {"digits": load_digits().data, **rows}


def rate(rows, job, repeats=3):
    """Rows per CPU-second in the best of some runs, which leaves compiling out."""
    best = math.inf
    for _ in range(repeats):
        start = time.process_time()
        job()
        best = min(best, time.process_time() - start)
    return rows / best


def feed(learn, rows, size):
    for start in range(0, len(rows), size):
        learn(rows[start : start + size])


def print_table(title, header, lines):
    print(f"\n{title}")
    print_header(*header)
    for line in lines:
        print_row(*line)

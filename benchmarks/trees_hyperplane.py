"""The CVFDT paper's kind of experiment: a rotating hyperplane over features in five bins.

python -m benchmarks.trees_hyperplane [PLOT_FILE]
"""

import sys
from time import process_time

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

from sketchwood.algorithms import CVFDT, VFDT, WindowedVFDT

STEPS, ROWS_A_STEP, FEATURES, WINDOW = 40, 50_000, 50, 100_000
SHARED = {"delta": 1e-4, "tau": 0.05, "n_min": 300, "max_bytes": 200_000_000}
BINS = pa.array(list("abcde"))


def concepts(steps=STEPS):
    """The weights form a bump over a few features, which slides on by a fifth of a feature at each step."""
    random = np.random.default_rng(0)
    for step in range(steps):
        weights = np.exp(-(((np.arange(FEATURES) - 5 - step / 5) / 2.5) ** 2))
        X = random.random((FEATURES, ROWS_A_STEP))
        y = (weights @ (X - 0.5) > 0) ^ (random.random(ROWS_A_STEP) < 0.05)
        yield pa.table({f"x{i}": BINS.take((5 * column).astype(int)) for i, column in enumerate(X)}), y


def follow(model, steps=STEPS):
    """Each step's error and size, and the CPU microseconds a row."""
    errors, sizes, seconds = [], [], 0
    for X, y in concepts(steps):
        start = process_time()
        predictions = model.test_then_train(X, y)
        seconds += process_time() - start
        errors.append(100 * np.mean(predictions != y))
        sizes.append(getattr(model, "tree", model).n_nodes)
    return errors, sizes, seconds * 1e6 / (steps * ROWS_A_STEP)


def main(plot_file=None):
    follow(CVFDT(), 2)  # loads or compiles the kernels
    models = {
        "VFDT": VFDT.paper(**SHARED),
        "CVFDT": CVFDT.paper(window=WINDOW, recheck_every=20_000, **SHARED),
        "VFDT on the window": WindowedVFDT(window=WINDOW, every=25_000, like=VFDT.paper(**SHARED)),
        "CVFDT, defaults": CVFDT(),
    }
    figure = Figure(figsize=(9, 6), layout="constrained")
    above, below = figure.subplots(2, sharex=True)
    print("| Learner | Error | Mean nodes | µs a row |\n|---|--:|--:|--:|")
    for name, model in models.items():
        errors, sizes, cost = follow(model)
        print(f"| {name} | {np.mean(errors):.1f}% | {np.mean(sizes):,.0f} | {cost:.1f} |", flush=True)
        millions = np.arange(1, STEPS + 1) * ROWS_A_STEP / 1e6
        above.plot(millions, errors, label=name)
        below.plot(millions, sizes)
    print("\n| CVFDT's window | µs a row |\n|--:|--:|")
    for window in (25_000, 100_000, 400_000):
        cost = follow(CVFDT.paper(window=window, recheck_every=20_000, **SHARED), 16)[2]
        print(f"| {window:,} | {cost:.1f} |", flush=True)
    if plot_file:
        above.set(ylabel="error, %")
        below.set(ylabel="nodes", xlabel="millions of rows")
        figure.legend(loc="outside upper center", ncols=4, frameon=False)
        figure.savefig(plot_file, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Test-then-train accuracy with default settings, beside River's trees; and an address among millions."""

import numpy as np
import pyarrow as pa
from river import datasets
from sklearn.datasets import load_breast_cancer, load_digits, load_wine

from benchmarks import streams
from benchmarks.trees_speed import river_trees, row_by_row
from sketchwood.algorithms import CVFDT, VFDT


def every_stream():
    yield from streams.shared().items()
    for bundled in (datasets.Phishing, datasets.Bananas, datasets.ImageSegments):
        rows, labels = zip(*bundled(), strict=True)
        yield f"River's {bundled.__name__}", (pa.Table.from_pylist(rows), np.array(labels))
    for load in (load_digits, load_breast_cancer, load_wine):
        X, y = load(return_X_y=True)
        order = np.random.default_rng(0).permutation(len(y))
        yield f"scikit-learn's {load.__name__.removeprefix('load_')}, shuffled", (X[order], y[order])
    yield "SEA", streams.sea(40_000, seed=11)
    yield "Agrawal", streams.agrawal(40_000, seed=11)
    yield "Agrawal, stationary", streams.agrawal(40_000, functions=(2,), seed=11)
    yield "LED", streams.led(10_000, seed=11)


def find_addresses():
    X, y, guilty = streams.addresses(5_300_000)
    model, half = CVFDT(), len(y) // 2
    print("\n| Rows | Accuracy | Of the 20 addresses, in the rules | Memory set aside |\n|---|--:|--:|--:|")
    for start, twenty in zip((0, half), guilty, strict=True):
        accuracy = np.mean(
            model.test_then_train(X[start : start + half], y[start : start + half]) == y[start:][:half]
        )
        found = sum(repr(address) in model.rules() for address in twenty)
        print(f"| {start:,} to {start + half:,} | {accuracy:.3%} | {found} | {model.nbytes / 1e6:.0f} MB |")


def main():
    print("| Stream | Rows | CVFDT | VFDT | CVFDT, majority leaves | River Hoeffding | River adaptive |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, (X, y) in every_stream():
        ours = [
            np.mean(model.test_then_train(X, y) == y) for model in (CVFDT(), VFDT(), CVFDT(leaves="majority"))
        ]
        peers = river_trees(X)
        cells = [
            f"{100 * accuracy:.2f}" for accuracy in (*ours, *(row_by_row(peer, X, y)[1] for peer in peers))
        ]
        print(f"| {name} | {len(y):,} | {' | '.join(cells)} |", flush=True)
    find_addresses()


if __name__ == "__main__":
    main()

"""Test-then-train accuracy with default settings, beside River's trees; and an address among millions."""

import numpy as np
from river import datasets
from sklearn.datasets import load_breast_cancer, load_digits, load_wine

from benchmarks import streams
from benchmarks.trees_forest import ROWS_A_CALL, prompt_and_late
from benchmarks.trees_peers import DELAY
from benchmarks.trees_speed import river_trees, row_by_row
from sketchwood.algorithms import CVFDT, VFDT, Forest, OnlineLinearClassifier


def every_stream():
    yield from streams.shared().items()
    for bundled in (datasets.Phishing, datasets.Bananas, datasets.ImageSegments):
        yield f"River's {bundled.__name__}", streams.bundled(bundled())
    for load in (load_digits, load_breast_cancer, load_wine):
        yield (
            f"scikit-learn's {load.__name__.removeprefix('load_')}, shuffled",
            streams.shuffled(*load(return_X_y=True)),
        )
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


def accuracies(make, X, y):
    """With prompt labels, and with late ones from the first row that then has a model."""
    is_right = prompt_and_late(make, X, y).argmax(axis=2) == y
    return is_right[0, 1:].sum() / len(y), is_right[1, DELAY + ROWS_A_CALL :].mean() if len(
        y
    ) > 2 * DELAY else None


def main():
    both = {"Forest": Forest, "CVFDT": CVFDT, "Linear": OnlineLinearClassifier}
    titles = [*both, "VFDT", "CVFDT, majority leaves", "River Hoeffding", "River adaptive"]
    titles += [f"{name}, late" for name in both]
    print(f"| Stream | Rows | {' | '.join(titles)} |\n|---|--:|{'--:|' * len(titles)}")
    for name, (X, y) in every_stream():
        y = np.unique(y, return_inverse=True)[1]
        prompt, late = zip(*(accuracies(make, X, y) for make in both.values()), strict=True)
        others = [np.mean(model.test_then_train(X, y) == y) for model in (VFDT(), CVFDT(leaves="majority"))]
        others += [row_by_row(peer, X, y)[1] for peer in river_trees(X)]
        cells = [f"{100 * accuracy:.2f}" if accuracy else "" for accuracy in (*prompt, *others, *late)]
        print(f"| {name} | {len(y):,} | {' | '.join(cells)} |", flush=True)
    find_addresses()


if __name__ == "__main__":
    main()

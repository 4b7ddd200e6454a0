"""CPU time to predict and learn a row: CVFDT beside River's trees and MOA's adaptive tree."""

from time import process_time

import numpy as np
import pyarrow as pa
from river.tree import HoeffdingAdaptiveTreeClassifier, HoeffdingTreeClassifier

from benchmarks import streams
from benchmarks.trees_peers import as_table, moa
from sketchwood.algorithms import CVFDT
from tests.support.maven import NoJavaError

RIVER_ROWS = 200_000
RIVER_ADAPTIVE_ROWS = 20_000
MOA_ROWS = 300_000


def river_trees(X):
    text = [field.name for field in as_table(X[:1]).schema if field.type == pa.string()] or None
    return HoeffdingTreeClassifier(nominal_attributes=text), HoeffdingAdaptiveTreeClassifier(
        nominal_attributes=text, seed=0
    )


def row_by_row(model, X, y):
    """Microseconds a row, and accuracy."""
    rows = [
        {name: value for name, value in row.items() if value is not None} for row in as_table(X).to_pylist()
    ]
    labels, correct = y.tolist(), 0
    start = process_time()
    for row, label in zip(rows, labels, strict=True):
        correct += model.predict_one(row) == label
        model.learn_one(row, label)
    return (process_time() - start) * 1e6 / len(y), correct / len(y)


def in_one_batch(X, y):
    start = process_time()
    predictions = CVFDT().test_then_train(X, y)
    return (process_time() - start) * 1e6 / len(y), np.mean(predictions == y)


def moa_tree(X, y):
    cost, (probabilities, _) = moa("trees.HoeffdingAdaptiveTree", X, y, delay=0)
    return cost, np.mean(probabilities.argmax(axis=1) == y)


def compare(name, X, y):
    """The slower learners get only the stream's first rows."""

    def first(rows):
        return X[:rows], y[:rows]

    def line(learner, rows, cost, accuracy, ours=None):
        ratio = f"{cost / ours:.1f}x" if ours else ""
        print(
            f"| {name} | {learner} | {min(rows, len(y)):,} | {cost:.2f} | {accuracy:.1%} | {ratio} |",
            flush=True,
        )

    batch, single = in_one_batch(X, y), row_by_row(CVFDT(), *first(RIVER_ADAPTIVE_ROWS))
    line("**CVFDT `test_then_train`**", len(y), *batch)
    rows = RIVER_ROWS // 10 if isinstance(X, pa.Table) else RIVER_ROWS  # with text, River leaves Rust
    line("River Hoeffding tree", rows, *row_by_row(river_trees(X)[0], *first(rows)), batch[0])
    try:
        rows = MOA_ROWS * 10 // max(10, X.shape[1])
        line("MOA adaptive tree", rows, *moa_tree(*first(rows)), batch[0])
    except NoJavaError as error:
        print(f"| {name} | MOA adaptive tree: {error} | | | | |")
    line("**CVFDT `predict_one`, `learn_one`**", RIVER_ADAPTIVE_ROWS, *single)
    river = row_by_row(river_trees(X)[1], *first(RIVER_ADAPTIVE_ROWS))
    line("River adaptive tree", RIVER_ADAPTIVE_ROWS, *river, single[0])


def main():
    in_one_batch(*streams.agrawal(50_000))  # loads or compiles the kernels
    print("| Stream | Learner | Rows | µs a row | Accuracy | Time over CVFDT's |\n|---|---|--:|--:|--:|--:|")
    compare("10 numeric, slow drift", *streams.hyperplane(1_000_000, drift=1e-6))
    compare("10 numeric, fast drift", *streams.hyperplane(1_000_000, drift=1e-4))
    compare("6 numeric, 3 text", *streams.agrawal(1_000_000))
    compare("50 numeric, slow drift", *streams.hyperplane(200_000, 50, drift=1e-6))


if __name__ == "__main__":
    main()

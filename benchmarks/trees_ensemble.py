"""The global model of 4 and 16 partitions, beside one CVFDT that saw every row.

At each of 20 moments, both predict the next 2,000 rows, which neither has seen.
"""

from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from benchmarks import streams
from sketchwood.algorithms import CVFDT, TreeEnsemble

ROWS_A_PARTITION = 100_000
MOMENTS = 20
TESTED = 2000
GENERATED = {
    "hyperplane": partial(streams.hyperplane, drift=1e-5),
    "fast hyperplane": partial(streams.hyperplane, drift=1e-4),
    "SEA": streams.sea,
    "Agrawal": streams.agrawal,
}


def dealings(X, partitions):
    rows, random = np.arange(len(X)), np.random.default_rng(1)
    key = X["age"].to_numpy() if isinstance(X, pa.Table) else X[:, 0]
    yield "in turn", rows % partitions
    yield "by a feature", np.argsort(np.argsort(key, kind="stable")) * partitions // len(X)
    yield "90% in one", np.where(random.random(len(X)) < 0.9, 0, random.integers(1, partitions, len(X)))


def moments(rows, tested):
    """Evenly spaced, so that they fall at any distance after a change of concept."""
    return list(pairwise([0, *np.linspace(rows / MOMENTS, rows - tested, MOMENTS).astype(int)]))


def take(X, rows):
    return X.take(rows) if isinstance(X, pa.Table) else X[rows]


def accuracies(X, y, partition_of, tested=TESTED):
    """Of the global model, and of the mean partition's tree."""
    trees, scores = [CVFDT() for _ in range(partition_of.max() + 1)], []
    for start, end in moments(len(y), tested):
        for partition, tree in enumerate(trees):
            rows = start + np.flatnonzero(partition_of[start:end] == partition)
            tree.learn_many(take(X, rows), y[rows])
        models = [TreeEnsemble([tree.snapshot() for tree in trees]), *trees]
        right = [
            np.mean(model.predict_many(X[end : end + tested]) == y[end : end + tested]) for model in models
        ]
        scores.append([right[0], np.mean(right[1:])])
    return 100 * np.mean(scores, axis=0)


def report(name, X, y, partitions, dealt, tested=TESTED):
    one, _ = accuracies(X, y, np.zeros(len(y), int), tested)
    for dealing, partition_of in dealt:
        together, apart = accuracies(X, y, partition_of, tested)
        cells = f"{one:.2f} | {together:.2f} | {together - one:+.2f} | {apart:.2f}"
        print(f"| {name} | {partitions} | {dealing} | {cells} |", flush=True)


def main():
    print("| Stream | Partitions | Rows dealt | One tree | Global model | Gap | Mean partition's tree |")
    print("|---|--:|---|--:|--:|--:|--:|")
    for partitions in (4, 16):
        for name, generate in GENERATED.items():
            X, y = generate(partitions * ROWS_A_PARTITION)
            report(name, X, y, partitions, dealings(X, partitions))
    for name, (X, y) in streams.shared().items():
        for partitions in (4, 16):
            report(
                name, X, y, partitions, [("in turn", np.arange(len(y)) % partitions)], len(y) // (MOMENTS + 1)
            )


if __name__ == "__main__":
    main()

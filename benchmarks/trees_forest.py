"""The forest beside LightGBM, MOA's ensembles and River's logistic regression.

`python -m benchmarks.trees_forest [loss] [interactions] [speed]`. The peers' first run takes some minutes.
"""

import sys
from time import process_time

import numpy as np
import pyarrow as pa
from river import datasets
from sklearn.datasets import load_digits, make_classification

from benchmarks import streams
from benchmarks.trees_peers import DELAY, PEERS, as_table, cached, moa
from sketchwood.algorithms import CVFDT, Forest

WARM_UP = 1000  # labels, before which LightGBM has no model and nobody is scored
LEAST_CHANCE = 1e-4  # so that a probability of 0 has a finite loss
ROWS_A_CALL = 50


def tuning_streams():
    """The forest's defaults were chosen on these, and on some more generated ones."""
    real = streams.shared()
    yield from real.items()
    yield from ((f"{name}, shuffled", streams.shuffled(*stream)) for name, stream in real.items())
    yield "flights, winter", streams.flights(40_000, 0)
    yield "Bananas", streams.bundled(datasets.Bananas())
    yield "ImageSegments", streams.bundled(datasets.ImageSegments())
    yield "digits", streams.shuffled(*load_digits(return_X_y=True))
    yield "SEA", streams.sea(20_000, seed=11)
    yield "Agrawal", streams.agrawal(40_000, seed=11)
    yield "hyperplane", streams.hyperplane(20_000, seed=11)
    yield "blobs", streams.blobs(20_000, seed=11)
    yield "Friedman", streams.friedman(20_000, seed=11)
    yield "frauds", streams.frauds(40_000, seed=11)
    yield "clusters", make_classification(20_000, 20, n_informative=8, n_classes=3, random_state=12)


def held_out_streams():
    """No default was chosen on these."""
    yield "flights, summer, once departed", streams.flights(40_000, 160_000, departed=True)
    if streams.FOLDER.exists():
        yield "retail", streams.large_orders(30_000)
    yield "Phishing", streams.bundled(datasets.Phishing())
    yield "Shuttle", streams.bundled(datasets.Shuttle(), 20_000)
    yield "LED", streams.led(10_000, seed=12)
    yield "Agrawal, stationary", streams.agrawal(30_000, functions=(5,), seed=12)
    yield "moving blobs", streams.blobs(20_000, classes=2, speed=1e-4, seed=12)
    yield "flights, autumn", streams.flights(30_000, 280_000)
    yeast, functions = zip(*datasets.Yeast(), strict=True)
    yield (
        "Yeast, first class",
        (pa.Table.from_pylist(yeast), np.array([each["Class1"] for each in functions])),
    )
    uneven = {"n_classes": 4, "n_clusters_per_class": 3, "weights": [0.6, 0.25, 0.1], "random_state": 21}
    yield "uneven clusters", make_classification(15_000, 15, n_informative=9, **uneven)


def prompt_and_late(make, X, y):
    """As a peer's probabilities. Late labels go through plain calls, and are up to 49 rows later still."""
    probabilities, prompt, late = np.zeros((2, len(y), y.max() + 1)), make(), make()
    outcome = prompt.run(X, y)
    probabilities[0][:, prompt.classes] = outcome.probabilities
    for start in range(0, len(y) - DELAY, ROWS_A_CALL):
        ahead = slice(start + DELAY, start + DELAY + ROWS_A_CALL)
        probabilities[1, ahead][:, late.classes] = late.predict_proba_many(X[ahead])
        late.learn_many(X[start : start + ROWS_A_CALL], y[start : start + ROWS_A_CALL])
    return probabilities


def log_loss(probabilities, y, first):
    return -np.log(np.maximum(probabilities[np.arange(len(y)), y], LEAST_CHANCE))[first:].mean()


def losses_table(title, named_streams):
    names, lines = ["Forest", "CVFDT", *PEERS], {"prompt": {}, "late": {}}
    for name, (X, y) in named_streams:
        X, y = as_table(X), np.unique(y, return_inverse=True)[1]
        results = [prompt_and_late(make, X, y) for make in (Forest, CVFDT)]
        results += [cached(peer, X, y) for peer in PEERS]
        for late, losses in enumerate(lines.values()):
            if (first := WARM_UP + late * DELAY) < len(y):
                losses[name] = np.array([log_loss(each[late], y, first) for each in results])
    for labels, losses in lines.items():
        print(f"\n| {title}, {labels} labels | {' | '.join(names)} | Over the best peer |")
        print("|---|" + "--:|" * (len(names) + 1))
        for name, row in (losses | {"**Mean**": np.mean(list(losses.values()), axis=0)}).items():
            cells = " | ".join(f"{loss:.{4 if loss < 0.1 else 3}f}" for loss in row)
            print(f"| {name} | {cells} | {row[0] / row[2:].min() - 1:+.1%} |", flush=True)


def loss():
    losses_table("Held out", held_out_streams())
    losses_table("Tuned on", tuning_streams())


def interactions():
    """The worst of five seeds."""
    print(
        "\n| Stream | Rows | Forest, all rows | Forest, last half | CVFDT, last half |\n|---|--:|--:|--:|--:|"
    )
    for name, stream in (("30 by 30 text values", streams.pairs), ("XOR of two among ten", streams.xor)):
        for rows in (10_000, 50_000):
            scores = []
            for X, y in (stream(rows, seed=seed) for seed in range(20, 25)):
                forest, tree = (model.test_then_train(X, y) == y for model in (Forest(), CVFDT()))
                scores.append([forest.mean(), forest[rows // 2 :].mean(), tree[rows // 2 :].mean()])
            print(f"| {name} | {rows:,} | {' | '.join(f'{each:.1%}' for each in np.min(scores, axis=0))} |")


def speed():
    """The forest has five members."""
    Forest().learn_many(*streams.agrawal(5000))  # loads or compiles the kernels
    print("\n| Stream | Rows | Forest, µs a row | ARF of 5 | ARF of 10 | Set aside | Stored | Snapshot |")
    print("|---|" + "--:|" * 7)
    generated = {"Agrawal": streams.agrawal(100_000), "Friedman": streams.friedman(100_000)}
    for name, (X, y) in (streams.shared() | {"flights": streams.flights(100_000, 0)} | generated).items():
        y, model, start = np.unique(y, return_inverse=True)[1], Forest(), process_time()
        model.run(X, y)
        cost = (process_time() - start) * 1e6 / len(y)
        peers = [moa(f"meta.AdaptiveRandomForest -s {size}", X, y, delay=0)[0] for size in (5, 10)]
        sizes = model.nbytes, len(model.to_bytes()), len(model.snapshot())
        cells = [f"{peer:.0f} ({peer / cost:.1f}x)" for peer in peers] + [f"{n / 1e6:.1f} MB" for n in sizes]
        print(f"| {name} | {len(y):,} | {cost:.1f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["loss"]:
        {"loss": loss, "interactions": interactions, "speed": speed}[part]()

from functools import partial

import numpy as np
import pandas as pd
import vowpalwabbit
from river import linear_model, preprocessing

from benchmarks import streams
from benchmarks.online.common import print_table, rate
from sketchwood.algorithms import OnlineLinearClassifier
from tests.support.data import FOLDER


def two_class_streams():
    for name in ("electricity", "airlines"):
        if (path := FOLDER / f"{name}.csv.gz").exists():
            X = pd.read_csv(path)
            yield name, X.drop(columns="label"), X["label"]
    for name in ("hyperplane", "sea"):
        X, y = getattr(streams, name)(40_000)
        yield name, pd.DataFrame(X).add_prefix("x"), pd.Series(y)


def one_hot(row):
    return dict((f"{k}={v}", 1) if isinstance(v, str) else (k, v) for k, v in row.items() if v == v)


def wabbit(lines, loss):
    model, predictions = vowpalwabbit.Workspace(f"--quiet --loss_function {loss}"), []
    for line in lines:
        example = model.parse(line)
        model.learn(example)
        predictions.append(example.get_simplelabel_prediction() > 0)
        model.finish_example(example)
    return np.array(predictions)


def one_by_one(make, rows, labels):
    model = make()
    for row, label in zip(rows, labels, strict=True):
        model.learn_one(row, label)


def predict_and_learn(make, rows, labels):
    model = make()
    for row, label in zip(rows, labels, strict=True):
        model.predict_proba_one(row)
        model.learn_one(row, label)


def batches_of(X, y, size):
    return [(X[start : start + size], y[start : start + size]) for start in range(0, len(y), size)]


def many_by_many(make, batches):
    model = make()
    for batch in batches:
        model.learn_many(*batch)


def against_peers(name, X, y):
    truths, records = (y == y[0]).tolist(), X.to_dict("records")
    dicts = list(map(one_hot, records))
    lines = [
        f"{2 * truth - 1} | " + " ".join(f"{k}:{v}" for k, v in row.items())
        for row, truth in zip(dicts, truths, strict=True)
    ]
    accuracies = [np.mean(OnlineLinearClassifier().test_then_train(X, y) == y)]
    accuracies += [np.mean(wabbit(lines, loss) == truths) for loss in ("logistic", "squared")]
    rates = [
        rate(len(y), lambda: OnlineLinearClassifier().test_then_train(X, y)),
        rate(len(y), lambda: wabbit(lines, "logistic"), 2),
    ]
    return (
        name,
        *(f"{a:.2%}" for a in accuracies),
        *(f"{r:,.0f}" for r in rates),
        f"{rates[0] / rates[1]:.1f}×",
    )


def against_river(name, X, y):
    """River gets numbers only, with text one-hot encoded beforehand."""
    truths, records = y == y[0], X.to_dict("records")
    labels, dicts, encoded = (
        truths.tolist(),
        list(map(one_hot, records)),
        pd.get_dummies(X, dtype=float).fillna(0),
    )
    ours, theirs = OnlineLinearClassifier, linear_model.LogisticRegression

    def scaled():
        return preprocessing.StandardScaler() | theirs()

    def in_batches(size):
        mine, other = (batches_of(frame, truths, size) for frame in (X, encoded))
        return partial(many_by_many, ours, mine), partial(many_by_many, theirs, other)

    pairs = [
        (partial(one_by_one, ours, records, labels), partial(one_by_one, theirs, dicts, labels)),
        (
            partial(predict_and_learn, ours, records, labels),
            partial(predict_and_learn, theirs, dicts, labels),
        ),
        (
            partial(predict_and_learn, ours, records, labels),
            partial(predict_and_learn, scaled, dicts, labels),
        ),
        in_batches(1000),
        in_batches(10_000),
    ]
    rates = [np.max([[rate(len(y), job, 1) for job in pair] for _ in range(3)], axis=0) for pair in pairs]
    return name, *(f"{mine:,.0f} ({mine / other:.1f}×)" for mine, other in rates)


def against_one_learner(name, X, y):
    order = np.random.default_rng(0).permutation(len(y))
    learned, held_out = np.split(order, [len(y) * 4 // 5])
    accuracies = []
    for partitions in (1, 8):
        models = [OnlineLinearClassifier() for _ in range(partitions)]
        for index, model in enumerate(models):
            model.learn_many(X.iloc[learned[index::partitions]], y[learned[index::partitions]])
        predictions = OnlineLinearClassifier.average(models).predict_many(X.iloc[held_out])
        accuracies.append(np.mean(predictions == y[held_out]))
    return name, *(f"{a:.2%}" for a in accuracies)


def main():
    data = list(two_class_streams())
    accuracies = ["Accuracy", "VW logistic", "VW squared"]
    rates = ["Rows/s", "VW rows/s", "Over VW"]
    print_table("Linear: test-then-train", ["Stream", *accuracies, *rates], (against_peers(*d) for d in data))
    singles = ["`learn_one`", "Predict and learn", "The same, River scaling"]
    print_table(
        "Linear: rows a second, and the ratio to River's",
        ["Stream", *singles, "`learn_many`, 1,000 rows", "10,000 rows"],
        (against_river(*d) for d in data),
    )
    print_table(
        "Linear: accuracy on a held-out fifth, rows shuffled",
        ["Stream", "One learner", "Average of 8 partitions"],
        (against_one_learner(*d) for d in data),
    )

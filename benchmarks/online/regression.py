"""The regressors beside River's: `python -m benchmarks.online.regression [TREE_ROWS FOREST_ROWS]`."""

import sys
import time

import numpy as np
from river import compose, forest, linear_model, preprocessing, tree

from benchmarks.online.common import print_table, rate
from benchmarks.online.regression_streams import HELD_OUT, TUNED_ON
from sketchwood.algorithms import CVFDTRegressor, ForestRegressor, OnlineLinearRegressor

STREAMS = TUNED_ON | {f"{name} (held out)": stream for name, stream in HELD_OUT.items()}


def river_run(make, X, y):
    """Its MAE and its rate. Its linear leaves need scaled numbers and no text, and scaling is not timed."""
    text, scaler, rows = list(X.select_dtypes(["str", "object"])), preprocessing.StandardScaler(), []
    for row in X.to_dict("records"):
        numbers = {name: value for name, value in row.items() if name not in text and value == value}
        scaler.learn_one(numbers)
        rows.append(scaler.transform_one(numbers) | {name: row[name] for name in text})
    leaves = compose.Discard(*text) | linear_model.LinearRegression() if text else None
    model, predictions = make(nominal_attributes=text, leaf_model=leaves, seed=1), []
    start = time.process_time()
    for row, target in zip(rows, y.tolist(), strict=True):
        predictions.append(model.predict_one(row))
        model.learn_one(row, target)
    return mae(np.array(predictions), y), len(y) / (time.process_time() - start)


def mae(predictions, y):
    return np.nanmean(np.abs(predictions - y)[1:])


def covered(forecast, y):
    return np.mean(((forecast.low <= y) & (y <= forecast.high))[~np.isnan(forecast.low)])


def late(model, X, y, delay):
    """Each row is learned just after the one `delay` places later has been predicted."""
    order = np.argsort(np.r_[np.arange(len(y)), np.arange(len(y)) + delay + 0.5])
    rows, is_new = order % len(y), order < len(y)
    origins = np.where(is_new, -1, np.flatnonzero(is_new)[rows])
    forecast = model.run(X.iloc[rows], np.where(is_new, np.nan, y[rows]), origins=origins)
    return forecast._make(part[is_new] for part in forecast)


def against(ours, theirs, name, X, y):
    forecast, (their_mae, their_rate) = ours().run(X, y), river_run(theirs, X, y)
    our_mae, our_rate = mae(forecast.prediction, y), rate(len(y), lambda: ours().test_then_train(X, y), 2)
    errors = f"{our_mae:.4g}", f"{their_mae:.4g}", f"{our_mae / their_mae:.2f}", f"{covered(forecast, y):.1%}"
    return name, f"{len(y):,}", *errors, f"{our_rate:,.0f}", f"{our_rate / their_rate:.1f}×"


def with_late_targets(name, X, y):
    delay, cells = min(1000, len(y) // 20), []
    for make in (OnlineLinearRegressor, CVFDTRegressor, ForestRegressor):
        forecast = late(make(), X, y, delay)
        cells += f"{mae(forecast.prediction, y):.4g}", f"{covered(forecast, y):.1%}"
    means = (np.cumsum(y) / np.arange(1, len(y) + 1))[: -delay - 1]
    baselines = (f"{mae(guess, y[delay + 1 :]):.4g}" for guess in (means, y[: -delay - 1]))
    return name, f"{delay:,}", *cells, *baselines


def main(tree_rows=30_000, forest_rows=4000):
    header = ["Stream", "Rows", "MAE", "River's", "Ratio", "Within 90%", "Rows/s", "Over River's"]
    for ours, theirs, rows in (
        (CVFDTRegressor, tree.HoeffdingAdaptiveTreeRegressor, tree_rows),
        (ForestRegressor, forest.ARFRegressor, forest_rows),
    ):
        lines = (against(ours, theirs, name, *stream(rows)) for name, stream in STREAMS.items())
        print_table(f"{ours.__name__} beside {theirs.__name__}", header, lines)
    kinds = [title for kind in ("Linear", "Tree", "Forest") for title in (f"{kind} MAE", "Within")]
    print_table(
        "Late targets",
        ["Stream", "Rows late", *kinds, "The mean's MAE", "The last value's"],
        (with_late_targets(name, *stream(tree_rows)) for name, stream in STREAMS.items()),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

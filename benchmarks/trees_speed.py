"""CPU time to predict and learn a row: CVFDT beside River's trees and MOA's adaptive tree."""

import subprocess
import tempfile
from pathlib import Path
from time import process_time

import numpy as np
import pyarrow as pa
from pyarrow import csv
from river.tree import HoeffdingAdaptiveTreeClassifier, HoeffdingTreeClassifier

from benchmarks import streams
from sketchwood.algorithms import CVFDT
from tests.support.maven import NoJavaError, class_path

RIVER_ROWS = 200_000
RIVER_ADAPTIVE_ROWS = 20_000
MOA_ROWS = 300_000


def as_table(X):
    return (
        X if isinstance(X, pa.Table) else pa.table({f"x{index}": column for index, column in enumerate(X.T)})
    )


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


def moa(X, y):
    jars = class_path("nz.ac.waikato.cms.moa:moa:2024.07.0")
    table = as_table(X).append_column("label", pa.array(y).cast(pa.string()))
    with tempfile.NamedTemporaryFile(suffix=".arff") as arff:
        arff.write(b"@relation stream\n")
        for name, column in zip(table.column_names, table.columns, strict=True):
            kind = f"{{{','.join(column.unique().to_pylist())}}}" if column.type == pa.string() else "numeric"
            arff.write(f"@attribute {name} {kind}\n".encode())
        arff.write(b"@data\n")
        csv.write_csv(table, arff, csv.WriteOptions(include_header=False, quoting_style="none"))
        arff.flush()
        command = [
            "java",
            "-XX:+UseSerialGC",
            "-cp",
            jars,
            Path(__file__).with_name("trees_moa.java"),
            arff.name,
        ]
        seconds, accuracy = map(float, subprocess.check_output(command).split())
    return seconds * 1e6 / len(y), accuracy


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
        line("MOA adaptive tree", rows, *moa(*first(rows)), batch[0])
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

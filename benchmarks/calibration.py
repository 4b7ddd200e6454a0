"""Each classifier's log loss on the real streams, with prompt and late labels, and what scoring costs.

python -m benchmarks.calibration
"""

import time

import numpy as np
import pyarrow as pa

from benchmarks.streams import hyperplane, shared
from sketchwood.schemas.model_kinds import KINDS
from sketchwood.workers.models import kind_class, kind_of
from sketchwood.workers.models.classifier import ClassifierKind
from tests.support.engine import batch_of
from tests.support.late import classifier_for, labels_late, published
from tests.support.online_kinds import columns_of, pipeline_for

DELAY = 1000
SETTINGS = {name: f'kind = "{name}"' for name in KINDS if issubclass(kind_class(name), ClassifierKind)}
SETTINGS["perceptron"] = 'kind = "linear"\nloss = "perceptron"'


def losses():
    print(f"| Stream | Kind | Prompt | {DELAY:,} rows late | A constant |\n|---|---|--:|--:|--:|")
    for stream, (X, y) in shared().items():
        columns = X.append_column("label", pa.array(y)).combine_chunks().to_batches()[0]
        for name, settings in SETTINGS.items():
            kind = classifier_for(columns, settings)
            prompt, late = kind.start(), kind.start()
            prompt.learn(batch_of(columns, np.arange(len(y))))
            labels_late(late, columns, DELAY)
            first, second = (kind.describe(published(kind, learner)) for learner in (prompt, late))
            figures = first["log_loss"], second["log_loss"], second["constant_log_loss"]
            print(f"| {stream} | {name} |", *(f"{figure:.3f} |" for figure in figures))


def cost(rows=300_000, at_once=10_000):
    X, y = hyperplane(rows)
    features = columns_of(X)
    columns = features.append_column("label", pa.array(y))
    settings = f'kind = "cvfdt"\nlabel = "label"\nfeatures = {features.column_names}'
    kind, least = kind_of(pipeline_for(columns, settings).model("m")), [np.inf, np.inf]
    for _ in range(3):
        tree, learner, spent = kind.start().model, kind.start(), np.zeros(2)
        for start in range(0, rows, at_once):
            part, began = columns[start : start + at_once], time.process_time()
            tree.run(part.drop_columns("label"), part["label"])
            between = time.process_time()
            learner.learn(batch_of(part, 1000 * np.arange(start, start + at_once)))
            spent += between - began, time.process_time() - between
        least = np.minimum(least, spent / rows * 1e6)
    print(f"\nCPU a row: the tree alone {least[0]:.2f} µs, calibrated and scored {least[1]:.2f} µs")


if __name__ == "__main__":
    losses()
    cost()

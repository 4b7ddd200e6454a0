"""Other libraries' classifiers. Each takes labels 0, 1, ... and gives its CPU µs a row and its probabilities.

Those are by (prompt or late, row, class). A late row is predicted `delay` rows before it is learned.
"""

import hashlib
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from tests.support.maven import CACHE, class_path

DELAY = 1000


def as_table(X):
    return (
        X if isinstance(X, pa.Table) else pa.table({f"x{index}": column for index, column in enumerate(X.T)})
    )


def moa(learner, X, y, delay=DELAY):
    jars, table = class_path("nz.ac.waikato.cms.moa:moa:2024.07.0"), as_table(X)
    header, columns = ["@relation stream"], {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        kind = "numeric"
        if column.type == pa.string():
            values = column.unique().drop_null()
            column, kind = pc.index_in(column, values), _nominal(len(values))
        header.append(f"@attribute a{len(columns)} {kind}")
        columns[name] = column.cast(pa.float64()).cast(pa.string()).fill_null("?")
    header += [f"@attribute label {_nominal(y.max() + 1)}", "@data", ""]
    with tempfile.NamedTemporaryFile(suffix=".arff") as arff, tempfile.NamedTemporaryFile() as output:
        arff.write("\n".join(header).encode())
        options = csv.WriteOptions(include_header=False, quoting_style="none")
        csv.write_csv(pa.table(columns | {"label": y}), arff, options)
        arff.flush()
        program = ["java", "-XX:+UseSerialGC", "-cp", jars, Path(__file__).with_name("trees_moa.java")]
        seconds = float(subprocess.check_output([*program, learner, arff.name, str(delay), output.name]))
        votes = np.nan_to_num(np.fromfile(output.name, ">f8").reshape(2, len(y), -1), posinf=1) + 1e-300
    return seconds * 1e6 / len(y), votes / votes.sum(axis=2, keepdims=True)


def lightgbm(X, y):
    """With its defaults, refitted on all the labelled rows about 20 times, 1,000 to 5,000 rows apart."""
    import lightgbm

    frame, classes = as_table(X).to_pandas(strings_to_categorical=True), y.max() + 1
    frame.columns = range(frame.shape[1])
    every = 1000 * min(max(len(y) // 20_000, 1), 5)
    probabilities, start = np.full((2, len(y), classes), 1 / classes), process_time()
    for known in range(1000, len(y), every):
        model = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(frame[:known], y[:known])
        for late, first in enumerate((known, known + DELAY)):
            if first < len(y):
                served = probabilities[late, first : first + every]
                served[:] = 0
                served[:, model.classes_] = model.predict_proba(frame[first : first + every])
    return (process_time() - start) * 1e6 / len(y), probabilities


def logistic(X, y):
    """River's logistic or softmax regression, on standardized numbers and one-hot text."""
    from river import linear_model, preprocessing

    table, classes, labels = as_table(X), y.max() + 1, y.tolist()
    text = [field.name for field in table.schema if field.type == pa.string()]
    words = [{f"{name}={row[name]}": 1.0 for name in text} for row in table.to_pylist()]
    numbers = [{k: v for k, v in row.items() if v is not None and k not in text} for row in table.to_pylist()]
    model = linear_model.LogisticRegression() if classes == 2 else linear_model.SoftmaxRegression()
    scaler, probabilities, start = (
        preprocessing.StandardScaler(),
        np.zeros((2, len(y), classes)),
        process_time(),
    )
    for row, label in enumerate(labels):
        for late, ahead in enumerate(range(row, len(y), DELAY)[:2]):
            shares = model.predict_proba_one(scaler.transform_one(numbers[ahead]) | words[ahead])
            probabilities[late, ahead] = [shares.get(each, 0) for each in range(classes)]
        scaler.learn_one(numbers[row])
        model.learn_one(scaler.transform_one(numbers[row]) | words[row], label)
    return (process_time() - start) * 1e6 / len(y), probabilities


PEERS = {
    "LightGBM": lightgbm,
    "ARF": partial(moa, "meta.AdaptiveRandomForest -s 10"),
    "SRP": partial(moa, "meta.StreamingRandomPatches -s 10"),
    "Logistic": logistic,
}


def cached(peer, X, y):
    """A peer's probabilities, which take minutes, so they are kept outside the checkout."""
    digest = hashlib.sha256(as_table(X).to_pandas().to_csv().encode() + y.tobytes()).hexdigest()[:16]
    path = CACHE.with_name("peers") / f"{peer}-{digest}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, PEERS[peer](X, y)[1].astype(np.float32))
    return np.load(path)


def _nominal(values):
    return f"{{{','.join(map(str, range(values)))}}}"

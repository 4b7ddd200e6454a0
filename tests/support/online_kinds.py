"""Drives a kind of model directly, on a table in memory."""

import numpy as np
import pyarrow as pa

from sketchwood.schemas.model_kinds import KINDS
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.models import kind_class, kind_of
from tests.support.engine import batch_of

FIELD_TYPES = {"string": "text", "double": "number", "int64": "integer", "bool": "boolean"}
SETTINGS = {
    "linear": 'kind = "linear"\nfeatures = ["a", "b", "c", "who"]\nlabel = "up"',
    "kmeans": 'kind = "kmeans"\nfeatures = ["a", "b", "c"]\nk = 10\nscale = { b = 0.5 }',
    "pca": 'kind = "pca"\nfeatures = ["a", "b", "c"]\nk = 2',
    "ski_rental": 'kind = "ski_rental"\nfeatures = ["a"]\nkey = "who"\nprice = 50\nrandomized = true',
    "portfolio": 'kind = "portfolio"\nfeatures = ["a", "b", "c"]\nkey = "who"',
}
# What the contract tests run on: each kind's first example, or the settings above.
EVERY_KIND = {name: f'kind = "{name}"\n{kind_class(name).examples[0]}' for name in KINDS} | SETTINGS


def mixed_rows(size, wild=False):
    """Rows that suit all of EVERY_KIND. `home` is a partition that keeps each `who` together."""
    random = np.random.default_rng(0)
    numbers, who = np.exp(0.05 * random.normal(size=(3, size))), random.integers(0, 12, size)
    up = numbers[0] - numbers[1] + 0.01 * (who - 6) > 0
    if wild:
        extremes = [np.nan, 0, -1, 5e-324, 1e-6, 1e9, 1e30, 1e99, 1.7e308, -1.7e308]
        numbers = np.where(random.random((3, size)) < 0.1, random.choice(extremes, (3, size)), numbers)
    columns = {name: pa.array(column, from_pandas=True) for name, column in zip("abc", numbers, strict=True)}
    names = pa.array([f"[red]\x1b[2J$_{number}$" for number in who], mask=wild & (random.random(size) < 0.1))
    return pa.record_batch(columns | {"who": names, "home": who % 4, "up": up})


def pipeline_for(columns, settings):
    """A stream `rows` with these columns, and a model `m` with these lines."""
    fields = ", ".join(f'{field.name} = "{FIELD_TYPES[str(field.type)]}"' for field in columns.schema)
    return parse_pipeline(
        f'name = "p"\n[streams.rows]\nfields = {{ {fields} }}\n[models.m]\nstream = "rows"\n{settings}'
    )


def kind_for(columns, settings):
    return kind_of(pipeline_for(columns, settings).model("m"))


def columns_of(rows):
    """A matrix as the columns x0, x1 and so on."""
    return pa.record_batch({f"x{j}": pa.array(column, from_pandas=True) for j, column in enumerate(rows.T)})


def global_model(kind, columns, partition_of_row, times=None):
    batch = batch_of(columns, np.arange(len(columns)) if times is None else times)
    snapshots = {}
    for partition in np.unique(partition_of_row).tolist():
        learner = kind.start()
        learner.learn(batch.take(np.flatnonzero(np.broadcast_to(partition_of_row, len(batch)) == partition)))
        snapshots[partition] = learner.snapshot()
    return kind.combine(snapshots)


def from_partitions(rows, settings, partitions):
    """The description of a global model of a matrix whose rows were dealt in turn."""
    columns = columns_of(rows)
    kind = kind_for(columns, f"features = {columns.column_names}\n{settings}")
    return kind.describe(global_model(kind, columns, np.arange(len(rows)) % partitions))

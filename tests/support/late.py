"""Runs a classifier's learner with labels that come a fixed number of rows late."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sketchwood.schemas.batch import Batch
from tests.support.online_kinds import kind_for


def classifier_for(columns, settings='kind = "cvfdt"'):
    """Predicts `label` from the other columns but `w`."""
    features = json.dumps([name for name in columns.column_names if name not in ("label", "w")])
    return kind_for(columns, f'features = {features}\nlabel = "label"\noutput = "out"\n{settings}')


def labels_late(learner, columns, delay, steps_a_batch=10_000):
    """Each row's decision. A row is learned just after the one `delay` places later has been predicted."""
    size = len(columns)
    order = np.argsort(np.r_[np.arange(size), np.arange(size - delay) + delay + 0.5])
    rows, is_new = order % size, order < size
    decisions, notes = [], pa.array([], pa.binary())
    for start in range(0, len(order), steps_a_batch):
        own, new = rows[start : start + steps_a_batch], is_new[start : start + steps_a_batch]
        taken = columns.take(own)
        taken = taken.drop_columns("label").append_column("label", pc.if_else(new, None, taken["label"]))
        places = np.r_[np.arange(len(notes)), len(notes) + np.flatnonzero(new)]
        found = learner.run_late(Batch(taken, 10**6 * own, own), np.where(new, -1, places[own]), notes)
        decisions.append(pa.table(found.decisions.filter(new)))
        notes = pa.concat_arrays([notes, found.notes.filter(new)])
    return pa.concat_tables(decisions, promote_options="permissive").combine_chunks()


def chances(decisions, label="true"):
    """NaN where there is no prediction, and 0 for a class that was not yet known."""
    rows = decisions["probabilities"].to_pylist()
    return np.array([np.nan if row is None else row.get(label) or 0.0 for row in rows])


def published(kind, *learners):
    return kind.combine({number: learner.snapshot() for number, learner in enumerate(learners)})

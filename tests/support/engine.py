"""The real engine on rows in memory."""

import os
from contextlib import closing

import numpy as np

from sketchwood.schemas.batch import Batch
from sketchwood.workers.agents.clock import wall_clock
from sketchwood.workers.agents.local.run import LocalRun
from sketchwood.workers.client import Client


def batch_of(columns, times):
    """`columns` is an Arrow record batch of the stream's fields; `times` are microseconds."""
    return Batch(columns, np.asarray(times, np.int64), np.arange(len(columns)))


def ingest(pipeline, state, batches, partitions=1, rows_at_once=50_000, save_each=False):
    """Counts `{stream: Batch}`, dealt in turn, on top of what `state` holds. Returns a client of it."""
    with closing(LocalRun(pipeline, state, partitions, wall_clock)) as run:
        for stream, batch in batches.items():
            file = os.urandom(16)
            run.file_list.begin(stream, file, "")
            for start in range(0, len(batch), rows_at_once):
                rows = np.arange(start, min(start + rows_at_once, len(batch)))
                run.feed(stream, file, batch.take(rows), rows % partitions, int(rows[-1]) + 1)
                if save_each:
                    run.save()
                run.save_if_due()
            run.file_list.finish(stream, file)
        run.save()
        run.finish()
    return Client(pipeline, state=state)

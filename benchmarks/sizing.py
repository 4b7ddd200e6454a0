"""The inputs and the table of docs/sizing.md: `python -m benchmarks.sizing`."""

import argparse
import math
from contextlib import closing
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from benchmarks.reference.bench import warm_up
from benchmarks.reference.job import Job
from benchmarks.reference.processes import peak_mb
from benchmarks.reference.tables import print_header, print_row
from benchmarks.system.rig import rig_for
from benchmarks.system.scaling import Meter
from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import SHARDS
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.rollups.page import PageType
from tests.support.broker import real_broker

ROLES = ("query", "ingest", "aggregate")
BUCKET_S, BUCKETS_KEPT, BUSY_SHARE = 60, 24 * 60, 0.5
COARSE_COPIES = 1 + 1 / 10 + 1 / 60  # of full cells: a tenth more for ten minutes, and so on
SCALES = {10_000: 2, 1_000_000: 2, 10_000_000: 10, 100_000_000: 30}  # events a second: checkpoint interval
CELL_ROWS = (10, 100, 1_000, 10_000, 100_000)


class Costs(NamedTuple):
    rate: float  # events a CPU-second of ingest
    merging_s_a_byte: float  # of the aggregator, for each byte of the merge topic
    event: float
    memory: list[float]  # by role


def measure(job, events, broker):
    with rig_for(job, broker, [[role] for role in ROLES]) as rig, closing(Meter(rig.cluster)) as meter:
        _, ingest_s, aggregate_s = rig.burst(events, meanwhile=meter.read).cpu_s
        _, merged, _ = meter.totals()
        memory = [peak_mb(worker.process) * 2**20 for worker in rig.workers]
    event = np.mean([len(record) for record in Job(10_000).records()])
    return Costs(events / ingest_s, aggregate_s / merged, event, memory)


def cell_bytes(rows):
    job = Job(rows, sites=1, every=None, model=False)
    (rollup,) = parse_pipeline(job.pipeline("sizing", "events")).definitions
    columns = pa.RecordBatch.from_pylist(list(map(msgspec.json.decode, job.records())))
    page_type = PageType(rollup)
    return len(page_type.encode(page_type.build(Batch(columns, np.zeros(rows, np.int64), np.arange(rows)))))


def column(job, costs, cell, events, interval_s):
    workers = math.ceil(events / (BUSY_SHARE * costs.rate))
    partitions = max(job.partitions, workers)
    cell_rate = events / partitions / job.sites
    pace = 1 / interval_s + 1 / BUCKET_S  # a checkpoint that spans two buckets has cells of both
    deltas = partitions * job.sites * pace * cell(cell_rate / pace)
    aggregating = deltas * costs.merging_s_a_byte
    cells = BUCKETS_KEPT * job.sites
    return {
        "Events a second": f"{events:,}",
        "Checkpoint interval": f"{interval_s} s",
        "Partitions": f"{partitions:,}",
        "Ingest workers": f"{workers:,}",
        "Ingest's busy cores": f"{events / costs.rate:,.2f}",
        "Ingest's memory, all workers": size(workers * costs.memory[1]),
        "Aggregators": str(min(SHARDS, math.ceil(aggregating / BUSY_SHARE))),
        "Their busy cores, together": f"{aggregating:,.2f}",
        "Input, a second": size(events * costs.event),
        "Deltas in the merge topic, a second": size(deltas),
        "Ingest's disk, each worker": size(cells * cell(cell_rate * BUCKET_S) * partitions / workers),
        "The aggregators' disks together, or a replica's": size(
            cells * cell(events / job.sites * BUCKET_S) * COARSE_COPIES
        ),
    }


def size(count):
    units = {"TB": 1e12, "GB": 1e9, "MB": 1e6, "kB": 1e3, "B": 0}
    unit, scale = next((unit, max(scale, 1)) for unit, scale in units.items() if count >= scale)
    return f"{count / scale:.{count < 10 * scale:d}f} {unit}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=3_000_000)
    job, sizes = Job(), [cell_bytes(rows) for rows in CELL_ROWS]
    with real_broker() as broker:
        warm_up(broker)
        costs = measure(job, parser.parse_args().events, broker)
    print_header("Cost", "Measured")
    print_row("Events a CPU-second of ingest, *r*", f"{costs.rate:,.0f}")
    print_row("The aggregator's CPU for a megabyte of deltas, *a*", f"{costs.merging_s_a_byte * 1e9:.1f} ms")
    print_row("An event", size(costs.event))
    print_row(f"A cell of {', '.join(f'{n:,}' for n in CELL_ROWS)} rows, *c*", ", ".join(map(size, sizes)))
    print_row(f"Peak memory: {', '.join(ROLES)}", ", ".join(map(size, costs.memory)))
    columns = [
        column(job, costs, lambda rows: np.interp(rows, CELL_ROWS, sizes), *scale) for scale in SCALES.items()
    ]
    print()
    for number, row in enumerate(columns[0]):
        (print_row if number else print_header)(row, *(each[row] for each in columns))


if __name__ == "__main__":
    main()

"""Distinct counts and cell updates, beside their peers: `python -m benchmarks.sketches --help`."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import datasketches
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sketchwood.algorithms import ThetaSketch
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.rollups import PageType
from tests.support.engine import batch_of
from tests.support.workers import SKETCHWOOD

LOOP = """
import sys, datasketches
sketch = datasketches.update_theta_sketch(16)
for line in open(sys.argv[1]):
    sketch.update(line[:-1])
print(sketch.get_estimate())
"""
DUCKDB = """
import sys, duckdb
lines = duckdb.read_csv(sys.argv[1], header=False, columns={"line": "VARCHAR"}, auto_detect=False)
print(lines.aggregate("approx_count_distinct(line)").fetchall())
"""
ROLLUP = """
name = "cells"
[streams.events]
fields = { site = "integer", user = "text", item = "text", amount = "number" }
[[streams.events.rollups]]
by = ["site"]
distinct = ["user"]
quantiles = ["amount"]
frequent = ["item"]
"""


def texts(prefix, numbers):
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "-")


def users(count, seed):
    return texts("user", np.random.default_rng(seed).integers(10**7, size=count))


def cpu_seconds(function, repeats=3):
    taken = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        taken.append(time.process_time() - start)
    return min(taken)


def process_seconds(command, repeats):
    """The least CPU and wall time of the whole process."""
    taken = []
    for _ in range(repeats):
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True, env=os.environ | {"LC_ALL": "C"})
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        taken.append((sum(after[:2]) - sum(before[:2]), time.perf_counter() - start))
    return np.min(taken, axis=0)


def column():
    values = users(10**7, seed=0)
    listed, theirs = values.to_pylist(), datasketches.update_theta_sketch(13)

    def loop():
        update = theirs.update
        for value in listed:
            update(value)

    ours, peer = cpu_seconds(lambda: ThetaSketch().update_many(values)), cpu_seconds(loop)
    theirs.trim()
    assert sorted(theirs) == ThetaSketch().update_many(values).hashes.tolist()
    converting = cpu_seconds(values.to_pylist, repeats=1)
    print("| 10M texts, the same hashes kept | CPU s | Times ours |\n|---|--:|--:|")
    rows = {"ThetaSketch": ours, "Loop over a ready list": peer, "Loop with to_pylist": peer + converting}
    for name, seconds in rows.items():
        print(f"| {name} | {seconds:.2f} | {seconds / ours:.1f} |")


def shell():
    peers = {
        10: {"Python loop": [sys.executable, "-c", LOOP], "LC_ALL=C sort -u": ["sort", "-u"]},
        100: {"DuckDB approx_count_distinct": [sys.executable, "-c", DUCKDB]},
    }
    print("| Lines | Process | CPU s | Times ours | Wall s | Times ours |\n|--:|---|--:|--:|--:|--:|")
    for millions, commands in peers.items():
        with tempfile.TemporaryDirectory() as folder, (path := Path(folder, "lines")).open("wb", 0) as file:
            for seed in range(millions // 10):
                plain = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
                pyarrow.csv.write_csv(pa.table({"line": users(10**7, seed)}), file, plain)
            ours = process_seconds([*SKETCHWOOD, "uniq", path], repeats=3)
            theirs = {
                name: process_seconds([*command, path], repeats=2) for name, command in commands.items()
            }
        for name, (cpu, wall) in {"sketchwood uniq": ours, **theirs}.items():
            print(
                f"| {millions}M | {name} | {cpu:.2f} | {cpu / ours[0]:.1f} "
                f"| {wall:.2f} | {wall / ours[1]:.1f} |"
            )


def cells():
    rng, rows = np.random.default_rng(0), 250_000
    page_type = PageType(parse_pipeline(ROLLUP).definitions[0])
    items = texts("item", rng.zipf(1.2, rows) % 10**5)
    columns = {"user": users(rows, 0), "item": items, "amount": rng.lognormal(3, 1, rows)}

    def build(batch):
        return page_type.encode(page_type.build(batch))

    def fold(stored):
        return page_type.encode(page_type.merge(page_type.concat(map(page_type.from_bytes, stored)), None))

    print("| Cells in 250,000 rows | Building, ns a row | Folding two such pages | Bytes a cell |")
    print("|--:|--:|--:|--:|")
    for count in (20, 1_250, 100_000):
        batch = batch_of(pa.record_batch(columns | {"site": rng.permutation(rows) % count}), np.arange(rows))
        page = build(batch)
        built, folded = cpu_seconds(partial(build, batch)), cpu_seconds(partial(fold, [page, page])) / 2
        print(
            f"| {count:,} | {built / rows * 1e9:.0f} | {folded / rows * 1e9:.0f} | {len(page) // count:,} |"
        )


def main():
    parts = {part.__name__: part for part in (column, shell, cells)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    for name in parser.parse_args().parts:
        parts[name]()
        print(flush=True)


if __name__ == "__main__":
    main()

"""`run` on files, and how long each command takes to start."""

import json
import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet

from benchmarks.reference.bench import cluster_for, topic_with, unique_name, until_counted
from benchmarks.reference.job import Job
from benchmarks.reference.processes import measure
from benchmarks.reference.tables import print_header, print_row
from benchmarks.system.latency import BY_SITE, COUNT
from benchmarks.system.rig import PRIMER
from tests.support.workers import SKETCHWOOD

WRITERS = {"csv": pyarrow.csv.write_csv, "parquet": pyarrow.parquet.write_table}


def files(options, _broker):
    print_header(
        "File", "Rows", "MB", "Rows a CPU-second after start-up", "Whole process", "Wall s", "Peak MB"
    )
    job = Job(options.events)
    tables = _table(replace(job, events=PRIMER)), _table(job)
    for suffix in WRITERS:
        with tempfile.TemporaryDirectory() as folder:
            pipeline = Path(folder, "pipeline.toml")
            pipeline.write_text(job.pipeline("files", "events"))
            # The first run may compile a kernel of this format's.
            _, (tiny, _), (full, size) = (_run(pipeline, table, suffix) for table in (tables[0], *tables))
        rates = (job.events - PRIMER) / (full.cpu_s - tiny.cpu_s), job.events / full.cpu_s
        figures = (f"{figure:,.0f}" for figure in (job.events, size / 2**20, *rates))
        print_row(suffix, *figures, f"{full.wall_s:.1f}", f"{full.peak_mb:.0f}")


def _run(pipeline, table, suffix):
    file, state = pipeline.with_suffix(f".{suffix}"), tempfile.mkdtemp(dir=pipeline.parent)
    WRITERS[suffix](table, file)
    usage = measure([*SKETCHWOOD, "run", pipeline, f"events={file}", "--state", state])
    answer = measure([*SKETCHWOOD, "query", pipeline, COUNT, "--state", state, "--json"]).printed
    assert json.loads(answer)["rows"] == [[len(table)]], answer
    return usage, file.stat().st_size


def start_up(_options, broker):
    print_header("Command, on 1,024 rows", "First time, s", "After, s")
    job = Job(PRIMER)
    with unique_name(broker) as topic, cluster_for(job, broker, topic) as cluster:
        pipeline, file, lines = cluster.file, cluster.folder / "events.csv", cluster.folder / "numbers.txt"
        WRITERS["csv"](_table(job), file)
        lines.write_text("".join(f"{number}\n" for number in range(1, PRIMER + 1)))

        def time_twice(name, seconds):
            with tempfile.TemporaryDirectory() as cache:
                print_row(f"`{name}`", *(f"{seconds(turn, cache):.2f}" for turn in range(2)))

        def command(name, *arguments):
            def seconds(turn, cache):
                words = [str(word).replace("{turn}", str(turn)) for word in (*name.split(), *arguments)]
                return measure([*SKETCHWOOD, *words], NUMBA_CACHE_DIR=cache).wall_s

            time_twice(name, seconds)

        def worker(_turn, cache):
            with topic_with(job, broker) as full, cluster_for(job, broker, full) as fresh:
                started = time.monotonic()
                fresh.start(quick=False, env=os.environ | {"NUMBA_CACHE_DIR": cache})
                until_counted(fresh, job, job.events)
                return time.monotonic() - started

        state = cluster.folder / "run-0"
        command("--help")
        command("schema")
        command("init", file)
        command("check", pipeline)
        command("run", pipeline, f"events={file}", "--state", cluster.folder / "run-{turn}")
        command("query --state", state, pipeline, BY_SITE)
        command("model --state", state, pipeline, "tree")
        command("predict --state", state, pipeline, "tree", file)
        sketch = "SELECT theta_sketch(user) FROM events"
        command("export --state", state, pipeline, sketch, "--output", cluster.folder / "users-{turn}.bin")
        for name in "uniq", "top", "quantiles", "missing":
            command(name, lines)
        command("send", pipeline, f"events={file}", "--broker", broker, "--partitions", job.partitions)
        time_twice("worker", worker)
        url = cluster.start(quick=False).url
        until_counted(cluster, job, 2 * job.events)
        cluster.client(cluster.workers[0]).query(BY_SITE)  # the worker's own first time is not the command's
        command("query --url", url, pipeline, BY_SITE)
        command("query --broker", broker, pipeline, BY_SITE)
        command("status", pipeline, "--broker", broker)
        command("dead-letters", pipeline, "--broker", broker)


def _table(job):
    return pyarrow.json.read_json(pa.BufferReader(b"\n".join(job.records())))

"""How long predictions take through each interface, on an idle worker: `python -m benchmarks.serving`."""

import argparse
import json
import os
import re
import time
from contextlib import closing
from http.client import HTTPConnection
from itertools import cycle, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.reference.bench import cluster_for, topic_with, until_counted
from benchmarks.reference.job import Job
from tests.support.broker import real_broker
from tests.support.web import call
from tests.support.workers import sketchwood

PREDICT = "/models/tree/predict"
SECONDS_EACH = 6  # spans several checkpoints


def timed(label, step, inputs, rows, cpu, seconds=SECONDS_EACH):
    step(inputs[0])
    cpu_before = cpu()
    times, deadline = [], time.monotonic() + seconds
    for each in cycle(inputs):
        started = time.perf_counter()
        step(each)
        times.append(time.perf_counter() - started)
        if time.monotonic() > deadline:
            break
    cpu_ms = (cpu() - cpu_before) / len(times) * 1000
    median, p99 = np.quantile(times, [0.5, 0.99])
    tail = f"{p99 * 1000:.2f}" if len(times) >= 500 else ""
    rate = f"{rows / median:,.0f}" if rows else ""
    print(f"| {label} | {len(times):,} | {cpu_ms:.2f} | {median * 1000:.2f} | {tail} | {rate} |", flush=True)


def over_http(worker, rows):
    with closing(HTTPConnection(worker.url.removeprefix("http://"))) as connection:

        def ask(path, body):
            connection.request("POST" if body else "GET", path, body)
            response = connection.getresponse()
            reply = response.read()
            assert response.status == 200, reply

        def cpu():
            metrics = call(worker.url, "/metrics").body.decode()
            return float(re.search(r"^process_cpu_seconds_total (.*)", metrics, re.MULTILINE)[1])

        single = [json.dumps(row).encode() for row in rows]
        timed("HTTP, `/healthz`: the floor", lambda _: ask("/healthz", None), [None], 0, cpu)
        timed("HTTP, one row", lambda body: ask(PREDICT, body), single, 1, cpu)
        timed(
            "HTTP, one row with its reason", lambda body: ask(f"{PREDICT}?reason=true", body), single, 1, cpu
        )
        timed(
            "HTTP, 10,000 rows",
            lambda body: ask(PREDICT, body),
            [json.dumps(rows).encode()],
            len(rows),
            cpu,
            2,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--partitions", type=int, default=4)
    job = Job(200_000, partitions=parser.parse_args().partitions)
    unseen = map(json.loads, islice(job.records(seed=1), 10_000))
    rows = [{feature: row[feature] for feature in job.features} for row in unseen]
    print("| Call | Calls | CPU, ms | Median, ms | 99th percentile, ms | Rows a second |")
    print("|---|--:|--:|--:|--:|--:|")
    with (
        real_broker() as broker,
        topic_with(job, broker) as topic,
        cluster_for(job, broker, topic) as cluster,
    ):
        worker = cluster.start(quick=False)
        until_counted(cluster, job, job.events)
        over_http(worker, rows)
        model, table = cluster.client(worker).model("tree"), pa.Table.from_pylist(rows)
        timed("Python, `predict_one`", model.predict_one, rows, 1, time.process_time, 2)
        timed(
            "Python, `predict_many` on an Arrow table of 10,000",
            model.predict_many,
            [table],
            len(rows),
            time.process_time,
            2,
        )
        pyarrow.csv.write_csv(pa.concat_tables([table] * 50), file := cluster.folder / "rows.csv")
        command = ["predict", cluster.file, "tree", file, "--json", "--url", worker.url]
        timed(
            "`sketchwood predict --json`, 500,000 rows",
            lambda _: sketchwood(*command),
            [None],
            500_000,
            lambda: sum(os.times()[2:4]),
            0,
        )


if __name__ == "__main__":
    main()

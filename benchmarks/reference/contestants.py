"""Each runs the job on a topic to its end, in processes of its own, and returns a `Result`."""

import os
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec

from tests.support.workers import Cluster


class Result(NamedTuple):
    cpu_s: float
    wall_s: float
    peak_mb: float
    accuracy: float | None


def reap(process):
    """The CPU seconds and peak megabytes of a process, once it has ended well."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, f"{process.args} ended with {process.returncode}"
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def sketchwood(job, broker, topic, workers=1):
    name = f"bench{uuid.uuid4().hex[:8]}"
    with tempfile.TemporaryDirectory() as folder, closing(Cluster(broker, name, Path(folder))) as cluster:
        cluster.define(job.pipeline(name, topic))
        started = time.monotonic()
        first = cluster.start(quick=False)
        for _ in range(workers - 1):
            cluster.start("--role", "ingest", quick=False)
        client = cluster.client(first)

        def is_done():
            time.sleep(0.4)
            if job.sketches and client.query("SELECT count(*) FROM events").rows[0][0] != job.events:
                return False
            return not job.model or client.describe("tree")["seen"] == job.events

        cluster.until(is_done, timeout=3600)
        wall_s = time.monotonic() - started
        accuracy = client.describe("tree")["accuracy"] if job.model else None
        for worker in cluster.workers:
            worker.process.send_signal(signal.SIGTERM)
        cpu, peak = zip(*(reap(worker.process) for worker in cluster.workers), strict=True)
        return Result(sum(cpu), wall_s, max(peak), accuracy)


def script(module, job, broker, topic, python=sys.executable):
    """A peer that takes the job, the broker and the topic, and prints its accuracy."""
    started = time.monotonic()
    command = [python, "-m", module, msgspec.json.encode(job).decode(), broker, topic]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        printed = process.stdout.read().strip()
        cpu_s, peak_mb = reap(process)
    return Result(cpu_s, time.monotonic() - started, peak_mb, float(printed) if printed else None)


def loop(job, broker, topic):
    return script("benchmarks.reference.loop", job, broker, topic)


CONTESTANTS = {"sketchwood": sketchwood, "loop": loop}

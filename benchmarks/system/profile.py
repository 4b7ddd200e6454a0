"""Where a worker's CPU goes: the kernel's count for each thread, divided by py-spy's samples of it."""

import re
import signal
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from functools import partial
from itertools import islice
from pathlib import Path

from benchmarks.reference.bench import until_counted
from benchmarks.reference.job import Job
from benchmarks.reference.processes import threads_cpu_s
from benchmarks.reference.tables import print_header, print_row
from benchmarks.system.rig import rig_for

FETCH, REST = "Fetching, in librdkafka's thread", "The event loop and Faust"
CHECKPOINTS, MERGING = "Ingest's checkpoints", "Merging, its checkpoints and the replica"
STORING = "RocksDB's threads, and librdkafka's others"
# A sample belongs to the first step whose pattern is in its stack.
STEPS = {
    "Building the three sketches": r"build \([^;]*rollups/page\.py",
    MERGING: r"agents/aggregate/|kafka/(aggregate|follower|query)\.py",
    CHECKPOINTS: r"_checkpoint \(|state/checkpoint\.py",
    "Laying parsed values out by column": r"records/packed\.py",
    "Checking types and times": r"records/rows\.py",
    "Parsing JSON with msgspec": r"records/",
    "The tree and its scoreboard": r"ingest/model\.py",
    "Making a Python object of each record": r"kafka/reader\.py",
    "Freeing those objects": r"_agent \([^;]*$",
}


def profile(options, broker):
    with rig_for(Job(), broker) as rig:
        full = _spent(rig, lambda: rig.staged(options.events))
        rate = options.events / full.total() / 2
        paced = int(rate * options.seconds)
        half = _spent(rig, lambda: partial(_paced, rig, list(islice(rig.records, paced)), rate))
    loads = (full, options.events), (half, paced)
    print_header("µs an event", "Behind a backlog", f"At {rate:,.0f} events a second")
    for step in sorted(full | half, key=full.__getitem__, reverse=True):
        print_row(step, *(f"{spent[step] / events * 1e6:.2f}" for spent, events in loads))
    print_row("**All**", *(f"{spent.total() / events * 1e6:.2f}" for spent, events in loads))
    shares = (
        sum(map(spent.__getitem__, (CHECKPOINTS, MERGING, STORING))) / spent.total() for spent, _ in loads
    )
    print_row("**The share of checkpoints and merging**", *(f"{share:.0%}" for share in shares))


def _paced(rig, records, rate):
    rig.send_paced(records, rate)
    until_counted(rig.cluster, rig.job, rig.sent)


def _spent(rig, prepare):
    """CPU seconds by step. The load runs twice, because sampling slows the worker."""
    process, spent = rig.workers[0].process, Counter()
    load = prepare()
    before = threads_cpu_s(process)
    load()
    threads = threads_cpu_s(process) - before
    samples = _sampled(process, prepare())
    fetcher = max((thread for thread in threads if thread.name.startswith("rdk")), key=threads.get)
    for thread, seconds in threads.items():
        native = (
            FETCH if thread == fetcher else STORING if thread.name.startswith(("rdk", "rocksdb")) else REST
        )
        steps = samples[thread.id] or Counter([native])
        spent.update({step: seconds * count / steps.total() for step, count in steps.items()})
    return spent


def _sampled(process, action):
    """For each Python thread, how often each step was running."""
    samples = defaultdict(Counter)
    with tempfile.NamedTemporaryFile("r") as stacks:
        command = [Path(sys.executable).with_name("py-spy"), "record", "--format=raw", "--threads"]
        command += ["--full-filenames", "--rate=100", f"--pid={process.pid}", f"--output={stacks.name}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as spy:
            try:
                assert spy.stdout.readline(), "py-spy could not attach. It needs the right to trace"
                action()
            finally:
                spy.send_signal(signal.SIGINT)
                spy.communicate()
        for line in stacks:
            stack, count = line.rsplit(maxsplit=1)
            step = next((step for step, pattern in STEPS.items() if re.search(pattern, stack)), REST)
            samples[int(re.match(r"thread \((\d+)\)", stack)[1])][step] += int(count)
    return samples

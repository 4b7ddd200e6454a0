"""Models that take rows from all partitions, and late labels: `python -m benchmarks.labels --help`."""

import argparse
import json
import signal
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.reference.bench import topic_with, unique_name, warm_up
from benchmarks.reference.contestants import sketchwood
from benchmarks.reference.job import Job
from benchmarks.reference.processes import measure, reap
from benchmarks.reference.tables import print_header, print_row
from tests.support.bank import backtest, model_table, outcome_of, pipeline_text
from tests.support.broker import real_broker
from tests.support.payments import DAY, START, payments, records_of
from tests.support.workers import SKETCHWOOD, Cluster

TINY = 1024  # events in the run that measures start-up


@dataclass(frozen=True)
class OneLearner(Job):
    def pipeline(self, name, topic):
        return super().pipeline(name, topic) + "learners = 1\n"


def speed(options):
    """The reference job with a learner for each partition, and with one. They take turns."""
    print_header("Partitions", "Learners", "Events a CPU-second", "Share", "Peak MB", "Accuracy")
    with real_broker() as broker:
        warm_up(broker)
        for partitions in options.partitions:
            runs, job = {Job: [], OneLearner: []}, Job(options.rows or 2_000_000, partitions)
            with topic_with(Job(TINY, partitions), broker) as tiny, topic_with(job, broker) as topic:
                start_s = {
                    kind: min(sketchwood(kind(TINY, partitions), broker, tiny).cpu_s for _ in range(2))
                    for kind in runs
                }
                for kind in [*runs] * options.repeats:
                    runs[kind].append(sketchwood(kind(job.events, partitions), broker, topic))
            rates = {
                kind: job.events / (median(r.cpu_s for r in runs[kind]) - start_s[kind]) for kind in runs
            }
            for kind, (run, *_) in runs.items():
                figures = f"{rates[kind]:,.0f}", f"{rates[kind] / rates[Job]:.0%}", f"{run.peak_mb:.0f}"
                print_row(partitions, partitions if kind is Job else 1, *figures, f"{run.accuracy:.1%}")


def partitions(options):
    """What dividing a stream with 1% frauds among learners costs."""
    print_header("Partitions", "PR AUC, one learner", "PR AUC, a learner each")
    stream = payments(options.rows or 300_000)
    for count in (1, 8, 64):
        with tempfile.TemporaryDirectory() as folder:
            runs = [backtest(Path(folder, str(n)), stream, learners=n, partitions=count) for n in (1, None)]
        print_row(count, *(f"{run.pr_auc:.3f}" for run in runs))


def waiting(options):
    """`sketchwood run` on payments whose labels have not come, and then on all their labels."""
    print_header("Step", "Rows", "Waiting", "Learned", "CPU s", "Peak MB", "On disk, MB")
    stream = payments(options.rows or 10_000_000)
    steps = {"payments": stream.rows(), "verdicts": stream.verdicts(stream.times + 30 * DAY)}
    with tempfile.TemporaryDirectory() as folder:
        file, state = Path(folder, "bank.toml"), Path(folder, "state")
        file.write_text(pipeline_text(_silent_model('wait = "60d"')).replace("{name}", "bank"))
        for name, batch in steps.items():
            pq.write_table(pa.table(batch.columns).append_column("ts", [batch.times]), Path(folder, name))
            used = measure([*SKETCHWOOD, "run", file, f"{name}={folder}/{name}", "--state", state])
            model = json.loads(
                measure([*SKETCHWOOD, "model", file, "fraud", "--state", state, "--json"]).printed
            )
            size = sum(path.stat().st_size for path in state.rglob("*")) / 2**20
            figures = len(batch), model["late_labels"]["waiting_rows"], model["seen"]
            print_row(name, *(f"{each:,.0f}" for each in (*figures, used.cpu_s, used.peak_mb, size)))


def waiting_on_kafka(options):
    """The same in a worker with all roles. The second one starts on an empty disk."""
    print_header("Step", "Rows", "Waiting", "Learned", "CPU s", "Peak MB")
    stream = payments(options.rows or 2_000_000)
    steps = {"payments": stream.rows(), "verdicts": stream.verdicts(stream.times + 30 * DAY)}
    with _cluster() as cluster:
        cluster.define(pipeline_text(_silent_model('wait = "60d"')))
        for step, batch in steps.items():
            for rows in np.array_split(np.arange(len(batch)), len(batch) // 100_000 + 1):
                cluster.produce(f"{cluster.name}.{step}", records_of(batch.take(rows)))
            worker = cluster.start(quick=False)
            model = _once_covered(cluster, worker, {step: len(batch)})
            worker.process.send_signal(signal.SIGTERM)
            figures = len(batch), model["late_labels"]["waiting_rows"], model["seen"], *reap(worker.process)
            print_row(step, *(f"{each:,.0f}" for each in figures))


def operations(options):
    """Good payments are labelled at once and frauds nightly, in 8 and 3 partitions. A row waits for a day."""
    print_header("How", "Learned", "Log loss", "PR AUC")
    stream, labels = payments(options.rows or 100_000), 'wait = "1d"'
    verdicts = stream.verdicts(np.where(stream.frauds, stream.next_midnight(), stream.times + 3 * 10**6))
    inputs = {"payments": (stream.rows(), 8), "verdicts": (verdicts, 3)}

    def show(how, outcome):
        print_row(how, f"{outcome.described['seen']:,}", f"{outcome.log_loss:.5f}", f"{outcome.pr_auc:.3f}")

    with tempfile.TemporaryDirectory() as folder:
        show("`run`", backtest(Path(folder), stream, verdicts, labels))
    days_down = {"Live": range(0), "Down for 10 days": range(10, 20), "Backfill": range(31)}
    for how, down in days_down.items():
        with _cluster() as cluster:
            cluster.define(pipeline_text(model_table(labels=labels)))
            worker = None
            for day in range(32):
                if worker and day in down:
                    worker.crash_and_lose_disk()
                    worker = None
                sent = {}
                for topic, (batch, count) in inputs.items():
                    start, sent[topic] = np.searchsorted(batch.times, START + np.array([day, day + 1]) * DAY)
                    cluster.produce(
                        f"{cluster.name}.{topic}",
                        records_of(batch.take(np.arange(start, sent[topic]))),
                        count,
                    )
                if day not in down:
                    worker = worker or cluster.start()
                    time.sleep(0.5)
            model = _once_covered(cluster, worker, sent)
            outputs = [record.value() for record in cluster.consume(f"{cluster.name}.fraud")]
            show(how, outcome_of(model, outputs, stream))


@contextmanager
def _cluster():
    with (
        real_broker() as broker,
        unique_name(broker) as name,
        tempfile.TemporaryDirectory() as folder,
        closing(Cluster(broker, name, Path(folder))) as cluster,
    ):
        yield cluster


def _silent_model(labels):
    return model_table(labels=labels).replace('output = "{name}.fraud"\n', "")


def _once_covered(cluster, worker, offsets):
    def covered():
        time.sleep(0.4)
        model = cluster.client(worker).describe("fraud")
        found = model["covers"]["offsets"]
        return all(sum(found[stream].values()) == count for stream, count in offsets.items()) and model

    return cluster.until(covered, timeout=3600)


def main():
    parts = {part.__name__: part for part in (speed, partitions, waiting, waiting_on_kafka, operations)}
    listed = "\n".join(f"{name}: {part.__doc__}" for name, part in parts.items())
    parser = argparse.ArgumentParser(epilog=listed, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--partitions", type=int, nargs="+", default=[4], help="for speed")
    parser.add_argument("--repeats", type=int, default=1, help="for speed")
    options = parser.parse_args()
    parts[options.part](options)


if __name__ == "__main__":
    main()

"""The reference job on a real Kafka, beside its peers: `python -m benchmarks.reference --help`."""

import argparse
import json
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from operator import itemgetter
from pathlib import Path
from statistics import median

from benchmarks.reference.bench import topic_with, warm_up
from benchmarks.reference.contestants import CONTESTANTS
from benchmarks.reference.job import Job
from benchmarks.reference.processes import ROOT
from benchmarks.reference.tables import print_header, print_row
from tests.support.broker import real_broker

TENFOLD = "ten-times"
VARIATIONS = {
    "reference": {},
    "sketches-only": {"model": False},
    "model-only": {"sketches": False},
    "slow-events": {"rate": 1000, "default_sketches": True},
    "steady": {"is_live": True},
    "30000-groups": {"sites": 30_000},
    "50-features": {"numbers": 50},
    "text-features": {"numbers": 5, "texts": 5},
    "msgpack": {"format": "msgpack"},
    "64-partitions": {"partitions": 64},
    TENFOLD: {},
}
TINY = 1024  # events in the run that measures start-up


@cache
def start_up(name, broker, runs, partitions, sketches, model):
    """The median CPU seconds of tiny runs. Its arguments are what decides imports and the stores to open."""
    job = Job(TINY, partitions, sketches=sketches, model=model)
    with topic_with(job, broker) as topic:
        return median(CONTESTANTS[name].run(job, broker, topic).cpu_s for _ in range(runs))


def race(variation, options, broker):
    """Each contestant's median run. They take turns, so that a slow minute of the machine hits all alike."""
    usual = options.events if variation == "reference" else options.variation_events
    job = Job(usual * (10 if variation == TENFOLD else 1), **VARIATIONS[variation])
    runs = {name: [] for name in options.contestants}
    repeated = [name for name in runs if CONTESTANTS[name].repeated and variation != TENFOLD]
    with ExitStack() as stack:
        topic_of = cache(lambda job: stack.enter_context(topic_with(job, broker)))
        for name in [*runs, *repeated * (options.repeats - 1)]:
            its_job = job if options.same_events else shortened(job, CONTESTANTS[name])
            start_s = start_up(name, broker, options.repeats, job.partitions, job.sketches, job.model)
            topic = topic_of.__wrapped__(its_job) if job.is_live else topic_of(its_job)
            runs[name].append({"job": variation} | run(name, its_job, broker, topic, start_s))
    for rows in runs.values():
        rows.sort(key=itemgetter("cpu_s"))
        yield rows[len(rows) // 2] | {"range": [rows[-1]["after_start"], rows[0]["after_start"]]}


def shortened(job, contestant):
    share = contestant.text_share if job.texts else contestant.share
    return replace(job, events=max(4 * TINY, int(job.events * share) // job.partitions * job.partitions))


def run(name, job, broker, topic, start_s):
    result = CONTESTANTS[name].run(job, broker, topic)
    work_s = result.cpu_s - start_s
    return {
        "contestant": name,
        "events": job.events,
        "whole_process": job.events / result.cpu_s,
        # On too short a run the difference is the noise of two start-ups.
        "after_start": (job.events - TINY) / work_s if work_s > start_s / 4 else None,
        "start_cpu_s": start_s,
        **result._asdict(),
    }


def show(row, ours):
    def rate_and_ratio(figure):
        if row[figure] is None:
            return "too short", ""
        return f"{row[figure]:,.0f}", f"{ours[figure] / row[figure]:.2f}" if ours.get(figure) else ""

    print_row(
        row["job"],
        row["contestant"],
        f"{row['events']:,}",
        *rate_and_ratio("after_start"),
        " to ".join(f"{rate:,.0f}" for rate in dict.fromkeys(row["range"]) if rate),
        *rate_and_ratio("whole_process"),
        *(f"{row[seconds]:.1f}" for seconds in ("start_cpu_s", "cpu_s", "wall_s")),
        f"{row['peak_mb']:.0f}",
        *(f"{row[size] / row['events']:.0f}" for size in ("appended_bytes", "uncompressed_bytes")),
        "" if row["accuracy"] is None else f"{row['accuracy']:.1%}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=2_000_000, help="in the reference job")
    parser.add_argument("--variation-events", type=int, default=500_000, help=f"in the others but {TENFOLD}")
    parser.add_argument("--repeats", type=int, default=1, help="runs of ours and its closest peers")
    parser.add_argument("--same-events", action="store_true", help="give slow peers all the events too")
    parser.add_argument("--variations", nargs="+", choices=[*VARIATIONS, "all"], default=["reference"])
    parser.add_argument("--contestants", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    parser.add_argument("--json", type=Path, default=ROOT / "build" / "reference.json", help="the results")
    parser.add_argument("--chart", type=Path, metavar="PNG", help="run nothing, and draw the results")
    options = parser.parse_args()
    if options.chart:
        from benchmarks.reference.chart import draw

        draw(json.loads(options.json.read_text()), options.chart)
        return
    options.json.parent.mkdir(parents=True, exist_ok=True)
    rates = "After start-up", "Ours ÷ theirs", "Range", "Whole process", "Ours ÷ theirs"
    costs = "Start-up CPU s", "CPU s", "Wall s", "Peak MB", "Bytes written an event", "Uncompressed"
    print_header("Job", "Contestant", "Events", *rates, *costs, "Accuracy")
    results = []
    with real_broker() as broker:
        if "sketchwood" in options.contestants:
            warm_up(broker)
        for variation in VARIATIONS if "all" in options.variations else options.variations:
            ours = {}
            for row in race(variation, options, broker):
                ours = row if row["contestant"] == "sketchwood" else ours
                show(row, ours)
                results.append(row)
                options.json.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()

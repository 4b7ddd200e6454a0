"""What `where`, `derive` and `unique` cost the reference job: `python -m benchmarks.reference.shaping`."""

import argparse
from dataclasses import replace
from statistics import median

from benchmarks.reference.bench import topic_with
from benchmarks.reference.contestants import sketchwood
from benchmarks.reference.job import Job
from benchmarks.reference.tables import print_header, print_row
from tests.support.broker import real_broker

# Every event passes, so that no work is saved.
SHAPINGS = {
    "Plain": "",
    "`where` and three derived fields": """
        where = "amount >= 0 AND user NOT ILIKE '%bot%'"
        derive = { revenue = "amount * x0", kind = "split_part(item, '-', 2)", hour = "hour(ts)" }""",
    "`unique`, on UUIDs": 'unique = { field = "id", within = "10m" }',
}
TINY = 1024  # events in the run that measures start-up


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_500_000)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    whole, tiny = Job(options.events, has_ids=True), Job(TINY, has_ids=True)
    runs = {(name, job): [] for name in SHAPINGS for job in (whole, tiny)}
    with real_broker() as broker, topic_with(whole, broker) as full, topic_with(tiny, broker) as short:
        sketchwood(
            replace(tiny, shaping=SHAPINGS["`unique`, on UUIDs"]), broker, short
        )  # fills Numba's cache
        for name, job in list(runs) * options.repeats:
            topic = full if job is whole else short
            runs[name, job].append(sketchwood(replace(job, shaping=SHAPINGS[name]), broker, topic))
    cpu_s = {key: median(run.cpu_s for run in results) for key, results in runs.items()}
    rates = {name: (whole.events - TINY) / (cpu_s[name, whole] - cpu_s[name, tiny]) for name in SHAPINGS}
    print_header("Stream", "Events a CPU-second", "Speed lost", "Start-up CPU s", "Peak MB")
    for name, rate in rates.items():
        peak_mb = max(run.peak_mb for run in runs[name, whole])
        lost = 1 - rate / rates["Plain"]
        print_row(name, f"{rate:,.0f}", f"{lost:.0%}", f"{cpu_s[name, tiny]:.1f}", f"{peak_mb:.0f}")


if __name__ == "__main__":
    main()

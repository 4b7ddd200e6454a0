"""Sketchwood as it is operated, on the reference job: `python -m benchmarks.system --help`."""

import argparse

from benchmarks.reference.bench import warm_up
from benchmarks.system import commands, latency, memory, overload, profile, recovery, scaling
from tests.support.broker import real_broker

BENCHMARKS = {
    "profile": profile.profile,
    "workers": scaling.workers,
    "partitions": scaling.partitions,
    "freshness": latency.freshness,
    "catch-up": latency.catch_up,
    "overload": overload.overload,
    "takeover": recovery.takeover,
    "restore": recovery.restore,
    "memory": memory.over_events,
    "groups": memory.over_groups,
    "files": commands.files,
    "start-up": commands.start_up,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)}. Default: all")
    parser.add_argument("--events", type=int, default=500_000)
    parser.add_argument("--seconds", type=float, default=10, help="of each phase of freshness and profile")
    parser.add_argument("--partitions", type=int, nargs="+", default=[4, 16, 64], help="for partitions")
    parser.add_argument("--groups", type=int, default=100_000, help="for groups")
    parser.add_argument("--keep", default="5m", help="for memory; a minute is 600,000 events")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"no benchmark {unknown.pop()}: choose from {', '.join(BENCHMARKS)}")
    with real_broker() as broker:
        warm_up(broker)
        for name in options.names or BENCHMARKS:
            BENCHMARKS[name](options, broker)


if __name__ == "__main__":
    main()

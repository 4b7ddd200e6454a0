"""How long queries take: `python -m benchmarks.queries days`, `groups` or `forms`."""

import argparse
from pathlib import Path

from benchmarks.queries import forms, race


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)

    def command(name, measure, description, repeats):
        added = commands.add_parser(name, help=description)
        added.add_argument("--repeats", type=int, default=repeats)
        added.set_defaults(measure=measure)
        return added

    days = command("days", race.days, "five queries over minute buckets, beside DuckDB and ClickHouse", 5)
    days.add_argument("--days", type=float, default=2)
    groups = command("groups", race.groups, "top 10 over the groups of one bucket, beside the same", 5)
    groups.add_argument("--groups", type=int, default=1_000_000)
    for each in (days, groups):
        each.add_argument("--engines", nargs="+", choices=race.ENGINES, default=race.ENGINES)
        each.add_argument("--folder", type=Path, help="keeps the rows and what each engine builds of them")
    every_form = command("forms", forms.measure, "each form of query, from a worker on a real Kafka", 20)
    every_form.add_argument("--days", type=float, default=0.5)
    every_form.add_argument("--state", type=Path, help="count without Kafka, and keep the state here")
    every_form.add_argument("--cpu", action="store_true", help="with --state, CPU time: for a busy machine")
    options = parser.parse_args()
    options.measure(options)


main()

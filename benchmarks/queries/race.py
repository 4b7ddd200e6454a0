"""Sketchwood beside DuckDB on the raw rows and ClickHouse on its own summaries. All times are CPU time."""

import json
import os
import subprocess
import sys
import tempfile
from datetime import timedelta
from itertools import chain, pairwise
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq

from benchmarks.queries.data import START, crowded_hour, visits
from benchmarks.reference.environments import python_with

ENGINES = ("Sketchwood", "DuckDB", "ClickHouse")
CHDB = "chdb==4.6.0"


class Workload(NamedTuple):
    hours: int
    rollup: str  # the stream's fields and its rollup, as in a pipeline file
    keys: str  # of ClickHouse's table
    summaries: str  # its SELECT list
    queries: dict[str, tuple[str, str]]  # each for Sketchwood and DuckDB, and for ClickHouse


def days(options):
    hours = round(24 * options.days)
    start, end = (START + timedelta(minutes=round(60 * hours * share)) for share in (0.11, 0.87))
    queries = {
        "Distinct users in a range": (
            f"SELECT count(DISTINCT user) FROM visits WHERE ts >= '{start}' AND ts < '{end}'",
            f"SELECT uniqCombined64Merge(users) FROM visits WHERE minute >= '{start}' AND minute < '{end}'",
        ),
        "p95 by site": (
            "SELECT site, quantile_disc(spent, 0.95) FROM visits GROUP BY site",
            "SELECT site, quantileTDigestMerge(0.95)(amounts) FROM visits GROUP BY site",
        ),
        "Distinct users by hour": (
            "SELECT date_trunc('hour', ts), count(DISTINCT user) FROM visits GROUP BY 1 ORDER BY 1",
            "SELECT toStartOfHour(minute), uniqCombined64Merge(users) FROM visits GROUP BY 1 ORDER BY 1",
        ),
        "Top 10": (
            "SELECT page, count(*) FROM visits GROUP BY page ORDER BY 2 DESC LIMIT 10",
            "SELECT arrayJoin(arraySlice(topKMerge(100)(pages), 1, 10)) FROM visits",
        ),
        "Count and mean by minute": (
            "SELECT date_trunc('minute', ts), count(*), avg(spent) FROM visits GROUP BY 1 ORDER BY 1",
            "SELECT minute, sum(n), sum(total) / sum(n) FROM visits GROUP BY 1 ORDER BY 1",
        ),
    }
    workload = Workload(
        hours,
        'fields = { user = "text", site = "text", page = "text", spent = "number" }\n'
        '[[streams.visits.rollups]]\nby = ["site"]\nevery = "1m"\n'
        'distinct = ["user"]\nquantiles = ["spent"]\nfrequent = ["page"]',
        "minute, site",
        "toStartOfMinute(ts) AS minute, site, uniqCombined64State(user) AS users, "
        "quantileTDigestState(spent) AS amounts, topKState(100)(page) AS pages",
        queries,
    )
    race(workload, visits(hours), options)


def groups(options):
    def top(ours, theirs, where=""):
        form = "SELECT user, {} FROM visits {} GROUP BY user ORDER BY 2 DESC LIMIT 10"
        return form.format(ours, where), form.format(theirs, where)

    workload = Workload(
        1,
        'fields = { user = "text", spent = "number" }\n'
        '[[streams.visits.rollups]]\nby = ["user"]\nevery = "1h"\ntotals = ["spent"]',
        "hour, user",
        "toStartOfHour(ts) AS hour, user",
        {
            "Top 10 by count": top("count(*)", "sum(n)"),
            "Top 10 by sum": top("sum(spent)", "sum(total)"),
            "The same, with a WHERE": top("sum(spent)", "sum(total)", "WHERE user NOT LIKE '%7'"),
        },
    )
    race(workload, crowded_hour(options.groups), options)


def race(workload, batches, options):
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.folder or Path(temporary)).resolve()
        folder.mkdir(exist_ok=True)
        if not (rows := folder / "visits.parquet").exists():
            # In another process, because a child's peak memory starts at its parent's.
            (writer := get_context("fork").Process(target=write, args=(batches, rows))).start()
            writer.join()
        (folder / "pipeline.toml").write_text(
            f'name = "race"\n[streams.visits]\ntime = "ts"\n{workload.rollup}'
        )
        columns = [measure(engine, workload, rows, options.repeats) for engine in options.engines]
        print(f"{pq.read_metadata(rows).num_rows:,} rows, {rows.stat().st_size / 1e6:,.0f} MB as Parquet\n")
    print(f"| | {' | '.join(options.engines)} |\n|---|{'--:|' * len(columns)}")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(column[name] for column in columns)} |")


def write(batches, path):
    first = next(batches)
    with pq.ParquetWriter(path, first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_batch(batch)


def measure(engine, workload, rows, repeats):
    folder, built = rows.parent / engine, rows.parent / f"{engine}.json"
    if not built.exists():
        built.write_text(json.dumps(build(engine, workload, rows, folder)))
    statements = [sqls[engine == "ClickHouse"] for sqls in workload.queries.values()]
    results, usage = run_statements(engine, folder, statements, repeats)
    figures = json.loads(built.read_text())
    for name, result in zip(workload.queries, results, strict=True):
        figures[name] = f"{1000 * result['seconds']:,.0f} ms (rows: {result['rows']:,})"
    return figures | {"Memory, querying": f"{usage.ru_maxrss / 1024:,.0f} MB"}


def build(engine, workload, rows, folder):
    folder.mkdir()
    if engine == "Sketchwood":
        command = [
            "run",
            rows.parent / "pipeline.toml",
            f"visits={rows}",
            "--state",
            folder,
            "--partitions",
            "4",
        ]
        _, usage = run([Path(sys.executable).with_name("sketchwood"), *command])
    elif engine == "DuckDB":
        _, usage = run_statements(engine, folder, [f"CREATE TABLE visits AS FROM '{rows}'", "CHECKPOINT"])
    else:
        _, usage = run_statements(engine, folder, clickhouse_build(workload, rows))
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    return {
        "Building": f"{usage.ru_utime + usage.ru_stime:.1f} s",
        "Memory, building": f"{usage.ru_maxrss / 1024:,.0f} MB",
        "On disk": f"{size / 1e6:,.0f} MB",
    }


def clickhouse_build(workload, rows):
    """Six hours at a time, which bounds its memory. No two parts share a key, so none need merging."""

    def select(where):
        return (
            f"SELECT {workload.summaries}, sumSimpleState(toUInt64(1)) AS n, sumSimpleState(spent) AS total "
            f"FROM file('{rows}') WHERE {where} GROUP BY {workload.keys}"
        )

    edges = [START + timedelta(hours=hour) for hour in range(0, workload.hours + 6, 6)]
    return [
        "SET schema_inference_make_columns_nullable = 0",
        f"CREATE TABLE visits ENGINE = AggregatingMergeTree ORDER BY ({workload.keys}) EMPTY AS {select(1)}",
        "SYSTEM STOP MERGES",
        *("INSERT INTO visits " + select(f"ts >= '{a}' AND ts < '{b}'") for a, b in pairwise(edges)),
    ]


def run_statements(engine, folder, statements, repeats=1):
    python = python_with("chdb", CHDB) if engine == "ClickHouse" else sys.executable
    script = Path(__file__).with_name("engine.py")
    output, usage = run([python, script, engine, folder, str(repeats)], json.dumps(statements))
    return json.loads(output), usage


def run(command, text=""):
    """The process's output, and the resources that it used."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        with process.stdin:
            process.stdin.write(text)
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[1]} failed")
    return output, usage

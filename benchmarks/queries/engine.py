"""One engine in a process of its own: `engine.py NAME FOLDER REPEATS` runs the statements that it is given.

They come as a JSON list on standard input. For each, it prints the number of rows and the median CPU time.
"""

import json
import statistics
import sys
import time
from pathlib import Path


def sketchwood(folder):
    from sketchwood.workers.client import Client

    client = Client(folder.parent / "pipeline.toml", state=folder)
    return lambda sql: client.query(sql).rows


def duckdb(folder):
    import duckdb

    database = duckdb.connect(folder / "raw.duckdb", config={"threads": 1})
    return lambda sql: database.execute(sql).fetchall()


def clickhouse(folder):
    from chdb.session import Session

    session = Session(str(folder))
    session.query("SET max_threads = 1, max_insert_threads = 1, session_timezone = 'UTC'")
    return lambda sql: json.loads(session.query(sql, "JSONCompact").bytes() or "{}").get("data")


def timed(run, sql):
    start = time.process_time()
    rows = run(sql)
    return time.process_time() - start, rows


def main(name, folder, repeats):
    run = {"Sketchwood": sketchwood, "DuckDB": duckdb, "ClickHouse": clickhouse}[name](Path(folder))
    results = []
    for sql in json.load(sys.stdin):
        seconds, rows = zip(*(timed(run, sql) for _ in range(int(repeats))), strict=True)
        results.append({"seconds": statistics.median(seconds), "rows": len(rows[0] or ())})
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])

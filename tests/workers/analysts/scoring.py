"""Drafts a pipeline from a table's queries, counts the table, and judges each answer."""

import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.client import Client
from tests.support.commands import invoke
from tests.workers.analysts.data import LATER_TABLES, TABLES, duckdb_on, queries
from tests.workers.analysts.judge import Verdict, judge


def verdicts_on(table, rows, folder):
    data, pipeline, state = folder / f"{table}.parquet", folder / f"{table}.toml", folder / table
    pq.write_table(rows, data)
    pipeline.write_text(invoke("init", data, "--queries", Path(__file__).with_name(f"{table}.sql")).stdout)
    invoke("run", pipeline, data, "--state", state, "--partitions", 2)
    client, database = Client(pipeline, state=state), duckdb_on(table, rows)
    return {name: verdict_on(sql, client, database) for name, sql in queries(table).items()}


def verdict_on(sql, client, database):
    try:
        return judge(client.query(sql), sql, database)
    except SketchwoodError as refusal:
        return Verdict("refused", str(refusal))


if __name__ == "__main__":  # python -m tests.workers.analysts.scoring ROWS TABLE...
    for table in sys.argv[2:]:
        with TemporaryDirectory() as folder:
            found = verdicts_on(table, (TABLES | LATER_TABLES)[table](int(sys.argv[1])), Path(folder))
        for name, verdict in found.items():
            if verdict.kind != "exact":
                print(f"{table}, {name}: {verdict.kind}. {verdict.detail}")
        held, missed = (sum(verdict[at] for verdict in found.values()) for at in (2, 3))
        kinds = dict(Counter(verdict.kind for verdict in found.values()))
        print(f"{table}: {kinds}. {held:,} of {held + missed:,} bounds hold.\n")

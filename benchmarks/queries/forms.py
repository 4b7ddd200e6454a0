"""How long each form of query takes, over minute buckets of 20 groups with 200 rows a cell.

By default a real worker on a real Kafka counts half a day, and answers over HTTP. `--state DIR` uses the same
engine with no Kafka, and keeps what it has counted for the next run.
"""

import tempfile
import time
from contextlib import ExitStack, closing
from datetime import timedelta
from pathlib import Path
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.queries.data import ROWS_A_CELL, SITES, START, hour_of
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.client import Client
from sketchwood.workers.sql import answer
from tests.support.broker import real_broker
from tests.support.engine import batch_of, ingest
from tests.support.workers import Cluster

PIPELINE = """
name = "{name}"
[streams.visits]
topic = "{name}.visits"
time = "ts"
fields = { user = "text", site = "text", page = "text", spent = "number" }
[[streams.visits.rollups]]
by = ["site"]
every = "1m"
distinct = ["user"]
quantiles = ["spent"]
frequent = ["page"]
per = { user = ["spent"] }
[streams.purchases]
topic = "{name}.purchases"
time = "ts"
fields = { user = "text", site = "text" }
[[streams.purchases.rollups]]
by = ["site"]
every = "1m"
distinct = ["user"]
"""
BUYERS = "user IN (SELECT user FROM purchases WHERE site = 'site-1' AND {when})"
FORMS = {
    "distinct, one site": "SELECT count(DISTINCT user) FROM visits WHERE site = 'site-1' AND {when}",
    "distinct, all sites": "SELECT count(DISTINCT user) FROM visits WHERE {when}",
    "intersection": "SELECT count(*) FROM (SELECT user FROM visits WHERE site = 'site-1' AND {when} "
    "INTERSECT SELECT user FROM visits WHERE site = 'site-2' AND {when})",
    "histogram": "SELECT histogram(spent, [30, 60, 120]) FROM visits WHERE {when}",
    "rank": "SELECT count(*) FROM visits WHERE spent <= 60 AND {when}",
    "one item": "SELECT count(*) FROM visits WHERE page = 'page-7' AND {when}",
    "join, per visit": f"SELECT avg(spent) FROM visits WHERE {{when}} AND {BUYERS}",
    "join, per user": "SELECT median(total) FROM (SELECT user, sum(spent) AS total FROM visits "
    f"WHERE {{when}} AND {BUYERS} GROUP BY user)",
    "quantiles by site (grouped)": "SELECT site, count(*), avg(spent), median(spent), "
    "quantile_disc(spent, 0.95) FROM visits WHERE {when} GROUP BY site",
    "distinct by hour (grouped)": "SELECT time_bucket(INTERVAL '1 hour', ts) AS hour, count(DISTINCT user) "
    "FROM visits WHERE {when} GROUP BY hour ORDER BY hour",
    "top 10 (grouped)": "SELECT page, count(*) AS n FROM visits WHERE {when} "
    "GROUP BY page ORDER BY n DESC LIMIT 10",
}


def from_state(state, hours, stack):
    pipeline = parse_pipeline(PIPELINE.replace("{name}", "queries"))
    for first in [] if state.exists() else range(0, hours, 6):
        batches = {}
        for stream in ROWS_A_CELL:
            columns, times = zip(
                *(hour_of(stream, hour) for hour in range(first, min(first + 6, hours))), strict=True
            )
            batches[stream] = batch_of(pa.concat_batches(columns), np.concatenate(times))
        ingest(pipeline, state, batches)
    view = stack.enter_context(Client(pipeline, state=state).backend.open_view())
    return lambda sql: answer(pipeline, view, sql)


def from_worker(hours, stack):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    cluster = Cluster(stack.enter_context(real_broker()), f"queries-{uuid4().hex[:8]}", folder)
    stack.enter_context(closing(cluster)).define(PIPELINE)
    for stream in ROWS_A_CELL:
        for hour in range(hours):
            columns, times = hour_of(stream, hour)
            pieces = ['{"ts":', pa.array(times).cast(pa.string())]
            for name, column in zip(columns.schema.names, columns.columns, strict=True):
                quote = '"' * pa.types.is_string(column.type)
                pieces += [f',"{name}":{quote}', column.cast(pa.string()), quote]
            records = pc.binary_join_element_wise(*pieces, "}", "").cast(pa.binary()).to_pylist()
            cluster.produce(f"{cluster.name}.{stream}", records, partitions=1)
    worker = cluster.start(quick=False)
    client = cluster.client(worker)

    def has_counted_all():
        counts = {stream: client.query(f"SELECT count(*) FROM {stream}").rows[0][0] for stream in ROWS_A_CELL}
        return counts == {stream: hours * 60 * SITES * rows for stream, rows in ROWS_A_CELL.items()}

    cluster.until(has_counted_all, timeout=300 + 20 * hours)
    return client.query


def milliseconds(ask, sqls, clock):
    ask(sqls[0])
    taken = []
    for sql in sqls:
        start = clock()
        ask(sql)
        taken.append(1000 * (clock() - start))
    return [f"{value:.0f}" for value in np.percentile(taken, [50, 95])]


def measure(options):
    clock = time.process_time if options.cpu and options.state else time.perf_counter
    hours, rng = round(24 * options.days), np.random.default_rng(0)
    margins = rng.integers(hours * 60 // 7, size=(options.repeats, 2)).tolist()
    ragged = [
        f"ts >= '{START + timedelta(minutes=early)}' "
        f"AND ts < '{START + timedelta(hours=hours, minutes=-late)}'"
        for early, late in margins
    ]
    with ExitStack() as stack:
        ask = from_state(options.state, hours, stack) if options.state else from_worker(hours, stack)
        print("| Form | All the time: median, ms | p95 | From any minute to any minute: median | p95 |")
        print("|---|--:|--:|--:|--:|")
        for name, form in FORMS.items():
            whole = milliseconds(ask, [form.format(when="true")] * options.repeats, clock)
            cut = milliseconds(ask, [form.format(when=when) for when in ragged], clock)
            print(f"| {' | '.join([name, *whole, *cut])} |", flush=True)

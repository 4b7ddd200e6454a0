"""Each feature through each interface, on a small and a large input: `python -m benchmarks.interfaces`."""

import argparse
import signal
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median
from uuid import uuid4

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pymysql
from river import forest, tree

from benchmarks.reference.processes import measure, reap
from benchmarks.reference.tables import print_header, print_row
from sketchwood.workers.client import Client
from tests.support.broker import real_broker
from tests.support.ports import free_port
from tests.support.workers import SKETCHWOOD, Cluster, sketchwood

STREAM = """
name = "{name}"
[streams.orders]
topic = "{name}.orders"
time = "ts"
fields = { id = "text", customer = "text", city = "text", dish = "text", km = "number", items = "integer", \
price = "number", minutes = "number" }
"""
ROLLUP = """[[streams.orders.rollups]]
by = ["city"]
every = "1h"
distinct = ["customer"]
quantiles = ["minutes"]
frequent = ["dish"]
"""
SHAPING = """where = "km < 20"
derive = { revenue = "items * price" }
unique = { field = "id", within = "1h" }
"""
MODEL = '[models.m]\nstream = "orders"\nfeatures = ["city", "km", "items"]\nlearners = 1\n'
LATE = """label = "is_late"
id = "id"
labels = { stream = "reviews", wait = "1d" }
[streams.reviews]
topic = "{name}.reviews"
time = "ts"
fields = { id = "text", is_late = "boolean" }
"""
SUMMARY = """SELECT city, date_trunc('hour', ts), approx_count_distinct(customer),
    approx_quantile(minutes, 0.5), approx_top_k(dish, 100) {} GROUP BY ALL"""
SHAPED = ", sum(items * price) FROM (SELECT DISTINCT ON (id) * FROM '{}' WHERE km < 20)"
# Each with the rest of the pipeline file, and its peer: DuckDB's query of the file, or River's model.
FEATURES = {
    "A rollup": (ROLLUP, SUMMARY.format("FROM '{}'")),
    "With `where`, `derive` and `unique`": (
        SHAPING + ROLLUP + 'totals = ["revenue"]\n',
        SUMMARY.format(SHAPED),
    ),
    "A tree, with late labels": (
        MODEL + 'kind = "cvfdt"\n' + LATE,
        tree.HoeffdingAdaptiveTreeClassifier(nominal_attributes=["city"]),
    ),
    "A forest, with late labels": (
        MODEL + 'kind = "forest"\n' + LATE,
        forest.ARFClassifier(5, nominal_attributes=["city"]),
    ),
    "A regression tree": (
        MODEL + 'kind = "cvfdt"\ntarget = "minutes"\n',
        tree.HoeffdingAdaptiveTreeRegressor(nominal_attributes=["city"], leaf_prediction="mean"),
    ),
}
QUERIES = {
    "Count": "SELECT count(*) FROM orders",
    "Median by city": "SELECT city, median(minutes) FROM orders GROUP BY city",
    "A window over daily customers": """SELECT day, n - lag(n) OVER (ORDER BY day)
        FROM (SELECT CAST(ts AS DATE) AS day, count(DISTINCT customer) AS n FROM orders GROUP BY 1) AS t""",
    "Top 3 of each city": """SELECT city, dish, count(*) AS n FROM orders GROUP BY city, dish
        QUALIFY row_number() OVER (PARTITION BY city ORDER BY n DESC) <= 3""",
    "Retention": """WITH firsts AS (SELECT customer, min(CAST(ts AS DATE)) AS day FROM orders GROUP BY 1)
        SELECT day, CAST(ts AS DATE), count(DISTINCT customer) FROM firsts JOIN orders USING (customer)
        GROUP BY 1, 2""",
}
_RIVERS_ROWS = 5000


def write_files(rows, folder):
    """Two weeks of food deliveries. A review says half an hour later whether one was late."""
    random = np.random.default_rng(rows)
    times = np.datetime64("2026-05-04", "ms") + np.sort(random.integers(0, 14 * 86_400_000, rows))
    city, km, items = random.integers(0, 12, rows), random.gamma(2, 2.5, rows), random.integers(1, 7, rows)
    minutes = 10 + km * (2 + city % 3) + 2 * items + random.exponential(4, rows)
    ids = np.char.add("order-", np.arange(rows).astype(str))
    orders = {"ts": times, "id": ids, "km": km.round(2), "items": items, "minutes": minutes.round(1)}
    orders["price"] = random.lognormal(2.3, 0.5, rows).round(2)
    texts = {
        "customer": random.integers(0, rows // 5, rows),
        "city": city,
        "dish": random.zipf(1.4, rows) % 9000,
    }
    orders |= {name: np.char.add(f"{name}-", values.astype(str)) for name, values in texts.items()}
    reviews = {"ts": times + np.timedelta64(30, "m"), "id": ids, "is_late": minutes > 45}
    for name, columns in (("orders", orders), ("reviews", reviews)):
        pyarrow.csv.write_csv(pa.table(columns), folder / f"{name}.csv")


@contextmanager
def counted(text, rows, folder, broker, *flags):
    """A cluster whose `run` folder and worker both hold the rows, and the CPU seconds of that `run`."""
    with closing(Cluster(broker, f"bench{uuid4().hex[:8]}", Path(tempfile.mkdtemp(dir=folder)))) as cluster:
        cluster.define(STREAM + text)
        files = [f"{name}={folder / name}.csv" for name in ("orders", "reviews") if name in STREAM + text]
        run = measure([*SKETCHWOOD, "run", cluster.file, *files, "--state", cluster.folder / "run"])
        sketchwood("send", cluster.file, *files, "--broker", broker, "--partitions", 4)
        client = cluster.client(worker := cluster.start(*flags, quick=False))
        if MODEL in text:
            seen = Client(cluster.file, state=cluster.folder / "run").describe("m")["seen"]
            cluster.until(lambda: time.sleep(0.5) or client.describe("m")["seen"] >= seen > rows / 2, 900)
        else:
            cluster.until_covered(worker, "orders", rows)
        yield cluster, run.cpu_s


def peer_s(peer, rows, file):
    """River learns the first rows, with prompt labels, and its time is scaled up."""
    if isinstance(peer, str):
        return cpu_of(lambda: single_threaded().sql(peer.format(file)).fetchall())
    model, first = peer.clone(), pyarrow.csv.read_csv(file)[:_RIVERS_ROWS]
    minutes = first["minutes"].to_numpy()
    targets = (minutes if "Regressor" in type(peer).__name__ else minutes > 45).tolist()
    examples = list(zip(first.select(["city", "km", "items"]).to_pylist(), targets, strict=True))
    return (
        cpu_of(lambda: [(model.predict_one(x), model.learn_one(x, y)) for x, y in examples])
        * rows
        / len(first)
    )


def cpu_of(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def single_threaded():
    return duckdb.connect(config={"threads": 1})


def time_features(rows, folder, broker):
    print_header(f"CPU s for {rows:,} rows", "`run`", "A worker", "Peer")
    for name, (text, peer) in FEATURES.items():
        with counted(text, rows, folder, broker) as (cluster, run_s):
            (worker,) = cluster.workers
            worker.process.send_signal(signal.SIGTERM)
            worker_s, _ = reap(worker.process)
        print_row(name, *(f"{s:.2f}" for s in (run_s, worker_s, peer_s(peer, rows, folder / "orders.csv"))))


def time_queries(rows, folder, broker):
    print_header(f"Milliseconds, on {rows:,} rows", "Python", "HTTP", "MySQL", "`query --url`", "DuckDB")
    raw, port = single_threaded(), free_port()
    raw.execute(f"CREATE TABLE orders AS FROM '{folder / 'orders.csv'}'")
    with (
        counted(ROLLUP, rows, folder, broker, "--mysql", f"127.0.0.1:{port}") as (cluster, _),
        pymysql.connect(host="127.0.0.1", port=port, user="bench") as connection,
    ):
        url = cluster.workers[0].url
        interfaces = (
            Client(cluster.file, state=cluster.folder / "run").query,
            Client(url=url).query,
            connection.cursor().execute,
            lambda sql: sketchwood("query", sql, "--url", url),
            lambda sql: raw.sql(sql).fetchall(),
        )
        for name, sql in QUERIES.items():
            print_row(
                name, *(f"{median(wall_s(ask, sql) for _ in range(5)) * 1000:.0f}" for ask in interfaces)
            )


def wall_s(ask, sql):
    started = time.perf_counter()
    ask(sql)
    return time.perf_counter() - started


def main():
    parts = {"features": time_features, "queries": time_queries}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[20_000, 1_000_000])
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    sketchwood("compile")
    with real_broker() as broker:
        for rows in options.rows:
            with tempfile.TemporaryDirectory() as folder:
                write_files(rows, Path(folder))
                for part in options.parts:
                    parts[part](rows, Path(folder), broker)


if __name__ == "__main__":
    main()

"""The rows that the query benchmarks count."""

from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

START = datetime(2026, 3, 1)
SITES = 20
ROWS_A_CELL = {"visits": 200, "purchases": 10}


def named(prefix, numbers):
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "-")


def hour_of(stream, hour):
    """An hour's columns and times."""
    rng, count = np.random.default_rng([hour, len(stream)]), 60 * SITES * ROWS_A_CELL[stream]
    columns = {
        "user": named("user", rng.integers(10**6, size=count)),
        "site": named("site", np.arange(count) % SITES),
    }
    if stream == "visits":
        columns |= {
            "page": named("page", rng.zipf(1.2, count) % 10**5),
            "spent": rng.lognormal(3, 1, count).round(2),
        }
    start = np.datetime64(START + timedelta(hours=hour), "us").astype(np.int64)
    return pa.record_batch(columns), start + np.arange(count) * 3_600_000_000 // count


def visits(hours):
    for hour in range(hours):
        columns, times = hour_of("visits", hour)
        yield columns.append_column("ts", pa.array(times, pa.timestamp("us")))


def crowded_hour(users):
    """Each user comes once, and then as many visits come again, from a skewed choice of users."""
    rng = np.random.default_rng(0)
    numbers = rng.permutation(np.concatenate([np.arange(users), rng.zipf(1.2, users) % users]))
    times = np.datetime64(START, "us") + np.arange(len(numbers)) * 3_600_000_000 // len(numbers)
    spent = rng.lognormal(3, 1, len(numbers)).round(2)
    rows = pa.table({"user": named("user", numbers), "spent": spent, "ts": times})
    yield from rows.to_batches(250_000)

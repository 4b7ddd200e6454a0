"""A pipeline to ask over MySQL's protocol."""

import numpy as np
import pyarrow as pa

TOKEN = "t0ken"
ODD = 'it\'s a \\ "site" ? é😀'
SHOP = """
name = "shop"
[streams.visits]
fields = { user = "text", site = "text", spent = "number", items = "integer", bought = "boolean" }
[[streams.visits.rollups]]
by = ["site", "bought"]
every = "1m"
totals = ["spent", "items"]
[[streams.visits.rollups]]
by = ["site"]
every = "1d"
distinct = ["user"]
[streams.refunds]
fields = { amount = "number" }
"""


def visits(count=30_000):
    """Over 400 days, at whole seconds."""
    random = np.random.default_rng(0)
    seconds = 1_767_225_600 + np.sort(random.integers(0, 400 * 86_400, count))
    columns = {
        "ts": pa.array(seconds * 10**6, pa.timestamp("us", "UTC")),
        "user": random.integers(0, 10**6, count).astype(str),
        "site": random.choice(["Apps", "Books", ODD], count),
        "spent": random.integers(0, 400, count) / 4,
        "items": random.integers(1, 9, count),
        "bought": random.random(count) < 0.3,
    }
    return pa.record_batch(columns)

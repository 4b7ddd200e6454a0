import numpy as np
import pytest

from tests.support.oracle import both
from tests.support.queries import SHOP, shop

TWO_STREAMS = """
name = "shop"
[streams.visits]
fields = { user = "text", site = "text", spent = "number", items = "integer" }
[[streams.visits.rollups]]
by = ["site"]
every = "1m"
distinct = ["user"]
quantiles = ["spent"]
per = { user = ["spent"] }
sample = ["user", "spent"]
[streams.purchases]
fields = { user = "text", site = "text", item = "text", revenue = "number" }
[[streams.purchases.rollups]]
by = ["site"]
every = "1m"
distinct = ["user"]
frequent = ["item"]
weighted = { item = ["revenue"] }
"""


def at(*times):
    return np.array([f"2026-03-01T{time}" for time in times], "datetime64[us]")


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    visits = {
        "ts": at("09:00", "09:30", "10:00", "13:00"),
        "user": ["U1", "U2", "U3", "U1"],
        "site": ["Apps", "Apps", "Music", "Music"],
        "spent": [59, 179, 29, 89],
        "items": [5, 15, 3, 10],
    }
    purchases = {
        "ts": at("09:00", "09:30", "10:00", "10:05"),
        "user": ["U1", "U2", "U3", "U3"],
        "site": ["Apps", "Apps", "Music", "Apps"],
        "item": ["FaceTune", "Minecraft", "Purple Rain", "Minecraft"],
        "revenue": [3.99, 6.99, 1.29, 6.99],
    }
    with both(
        TWO_STREAMS, {"visits": visits, "purchases": purchases}, tmp_path_factory.mktemp("small"), 2
    ) as pair:
        yield pair


@pytest.fixture(scope="session")
def large(tmp_path_factory):
    with both(SHOP, shop(60_000, seed=0, hours=6), tmp_path_factory.mktemp("large")) as pair:
        yield pair


@pytest.fixture
def stream(tmp_path):
    """`with stream(rollup, **columns)` is the table `t`, whose types follow from its values."""

    def start(rollups, partitions=1, **columns):
        kinds = {"U": "text", "f": "number", "i": "integer", "b": "boolean"}
        first = {name: next(v for v in values if v is not None) for name, values in columns.items()}
        fields = [f'{name} = "{kinds[np.array(v).dtype.kind]}"' for name, v in first.items() if name != "ts"]
        text = f'name = "p"\n[streams.t]\nfields = {{ {", ".join(fields)} }}\n'
        text += "".join(f"[[streams.t.rollups]]\n{rollup}\n" for rollup in rollups.split("---"))
        times = np.zeros(len(next(iter(columns.values()))), "datetime64[us]")
        return both(
            text, {"t": {"ts": times} | columns}, tmp_path / str(len(list(tmp_path.iterdir()))), partitions
        )

    return start

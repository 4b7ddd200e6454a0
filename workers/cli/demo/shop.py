"""A generated shop whose customers can change their habits, and the exact answers about it."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sketchwood.schemas.duck import locked_connection
from sketchwood.workers.agents.clock import wall_clock

PRICE = "spent / items"
PIPELINE = f"""\
name = "NAME"

[streams.visits]
topic = "NAME.visits"
time = "ts"
derive.price = "{PRICE}"

[streams.visits.fields]
id = "integer"
user = "text"
site = "text"
page = "text"
spent = "number"
items = "integer"

[[streams.visits.rollups]]
by = ["site"]
every = "30s"
keep = "1h"
distinct = ["user"]
quantiles = ["spent", "price"]
frequent = ["page"]

[streams.outcomes]
topic = "NAME.outcomes"
time = "ts"
fields.id = "integer"
fields.bought = "text"

[models.buyer]
stream = "visits"
kind = "forest"
features = ["site", "spent", "items", "price"]
label = "bought"
id = "id"
labels.stream = "outcomes"
labels.wait = "1m"
labels.learn = "on_label"  # so that no visit waits behind a newer one, whose outcome the next round sends
window = 10_000
max_bytes = 4_000_000  # so that its stored state fits in the embedded broker
"""

QUESTIONS = (
    "SELECT count(*) FROM visits",
    "SELECT avg(spent) FROM visits",
    "SELECT count(DISTINCT user) FROM visits",
    "SELECT count(*) FROM (SELECT user FROM visits WHERE site = 'Apps' "
    "INTERSECT SELECT user FROM visits WHERE site = 'Music')",
    "SELECT count(*) FROM visits WHERE page = '/item/3'",
    "SELECT median(price) FROM visits",
    "SELECT quantile_disc(price, 0.95) FROM visits WHERE site = 'Books'",
)
WINDOW_QUESTION = """\
SELECT time_bucket(INTERVAL '30 seconds', ts) AS start,
       count(DISTINCT user) AS users,
       users - lag(users) OVER (ORDER BY start) AS change
FROM visits GROUP BY start ORDER BY start"""

_SITES = np.array(["Apps", "Music", "Books", "Games"])
_LABEL_NOISE = 0.05


class Shop:
    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._visits = 0

    def visits(self, count: int, *, changed: bool, start_ms: int | None = None) -> pa.Table:
        """Those of one second, by default the last, each with whether it ends in a purchase."""
        random = self._random
        site = random.choice(_SITES, count, p=[0.4, 0.3, 0.2, 0.1])
        spent = random.lognormal(3.8, 0.8, count).round(2)
        items = random.integers(1, 11, count)
        if changed:
            bought = np.where(site == "Apps", items > 6, spent > 50)
        else:
            bought = np.where(np.isin(site, ["Apps", "Games"]), spent < 45, items > 4)
        bought ^= random.random(count) < _LABEL_NOISE
        users = random.integers(0, 30_000 if changed else 200_000, count)
        self._visits += count
        return pa.table(
            {
                "ts": (start_ms or wall_clock() // 1000 - 1000) + np.arange(count) * 1000 // count,
                "id": np.arange(self._visits - count, self._visits),
                "user": np.char.add("u", users.astype(str)),
                "site": site,
                "page": np.char.add("/item/", (random.zipf(1.3, count) % 50_000).astype(str)),
                "spent": spent,
                "items": items,
                "bought": np.where(bought, "yes", "no"),
            }
        )


def outcomes_of(visits: pa.Table) -> pa.Table:
    """Each is known a second after its visit."""
    return pa.table({"ts": pc.add(visits["ts"], 1000), "id": visits["id"], "bought": visits["bought"]})


def as_records(rows: pa.Table) -> Iterator[bytes]:
    return map(msgspec.json.encode, rows.to_pylist())


def recount(sql: str, visits: pa.Table) -> list[Any]:
    """The last column of DuckDB's answer on the raw rows."""
    with locked_connection() as duck:
        duck.register("raw", visits)
        duck.execute(
            f"CREATE VIEW visits AS SELECT * REPLACE (epoch_ms(ts) AS ts), {PRICE} AS price FROM raw"
        )
        return [row[-1] for row in duck.execute(sql).fetchall()]

"""A generated shop whose customers can change their habits, and the exact answers about it."""

from collections.abc import Iterator

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sketchwood.workers.agents.clock import wall_clock

PIPELINE = """\
name = "{name}"

[streams.visits]
topic = "{name}.visits"
time = "ts"

[streams.visits.fields]
user = "text"
site = "text"
page = "text"
spent = "number"
items = "integer"
bought = "text"

[[streams.visits.rollups]]
by = ["site"]
every = "1m"
keep = "1h"
distinct = ["user"]
quantiles = ["spent"]
frequent = ["page"]

[models.buyer]
stream = "visits"
kind = "cvfdt"
features = ["site", "spent", "items"]
label = "bought"
"""

_SITES = np.array(["Apps", "Music", "Books", "Games"])
_LABEL_NOISE = 0.05


class Shop:
    def __init__(self) -> None:
        self._random = np.random.default_rng(0)

    def visits(self, count: int, *, changed: bool) -> pa.Table:
        random = self._random
        site = random.choice(_SITES, count, p=[0.4, 0.3, 0.2, 0.1])
        spent = random.lognormal(3.8, 0.8, count).round(2)
        items = random.integers(1, 11, count)
        if changed:
            bought = np.where(site == "Apps", items > 6, spent > 50)
        else:
            bought = np.where(np.isin(site, ["Apps", "Games"]), spent < 45, items > 4)
        bought ^= random.random(count) < _LABEL_NOISE
        return pa.table(
            {
                "ts": np.full(count, wall_clock() // 1000),
                "user": np.char.add("u", random.integers(0, 200_000, count).astype(str)),
                "site": site,
                "page": np.char.add("/item/", (random.zipf(1.3, count) % 50_000).astype(str)),
                "spent": spent,
                "items": items,
                "bought": np.where(bought, "yes", "no"),
            }
        )


def as_records(visits: pa.Table) -> Iterator[bytes]:
    return map(msgspec.json.encode, visits.to_pylist())


def questions(visits: pa.Table) -> list[tuple[str, float]]:
    """SQL with one number for an answer, and that number as a recount of the raw rows gives it."""
    spent = visits["spent"].to_numpy()

    def users(site: str) -> set[str]:
        return set(visits.filter(pc.field("site") == site)["user"].to_pylist())

    return [
        ("SELECT count(*) FROM visits", len(visits)),
        ("SELECT avg(spent) FROM visits", spent.mean()),
        ("SELECT count(DISTINCT user) FROM visits", pc.count_distinct(visits["user"]).as_py()),
        ("SELECT count(DISTINCT user) FROM visits WHERE site = 'Books'", len(users("Books"))),
        (
            "SELECT count(*) FROM (SELECT user FROM visits WHERE site = 'Apps' "
            "INTERSECT SELECT user FROM visits WHERE site = 'Music')",
            len(users("Apps") & users("Music")),
        ),
        ("SELECT median(spent) FROM visits", np.quantile(spent, 0.5, method="inverted_cdf")),
        ("SELECT quantile_disc(spent, 0.95) FROM visits", np.quantile(spent, 0.95, method="inverted_cdf")),
        (
            "SELECT count(*) FROM visits WHERE page = '/item/3'",
            len(visits.filter(pc.field("page") == "/item/3")),
        ),
    ]

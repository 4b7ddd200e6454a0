"""Seeded streams, and a seeded generator of queries on them."""

import random
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa

SHOP = """
name = "shop"
[streams.visits]
fields = {user = "text", site = "text", paid = "boolean", page = "text", spent = "number", items = "integer"}
[[streams.visits.rollups]]
by = ["site", "paid"]
every = "1h"
distinct = ["user"]
hll = ["page"]
quantiles = ["spent", "items"]
frequent = ["page"]
weighted = { page = ["spent"] }
turnstile = { page = ["items"] }
per = { user = ["spent", "items"] }
[streams.purchases]
fields = { user = "text", site = "text" }
[[streams.purchases.rollups]]
by = ["site"]
every = "1h"
distinct = ["user"]
"""
START = datetime(2026, 2, 27)
_HOUR = timedelta(hours=1)


def shop(rows, seed, hours=72):
    """Skewed, with a missing value here and there in every field, and with some users far above the rest."""
    rng = np.random.default_rng(seed)

    def holed(values):
        return pa.array(values, mask=rng.random(len(values)) < 0.03)

    def stream(count):
        users = np.where(rng.random(count) < 0.2, rng.zipf(1.3, count), rng.integers(rows // 2, size=count))
        return {
            "ts": np.datetime64(START, "us") + rng.integers(hours * 3_600_000_000, size=count),
            "user": holed([f"{seed}-{user}" for user in users]),
            "site": holed(rng.choice(["Apps", "apps", "Music", "Bücher"], count, p=[0.6, 0.01, 0.3, 0.09])),
        }

    visits = stream(rows) | {
        "paid": holed(rng.random(rows) < 0.3),
        "page": holed([f"/p{page}" for page in rng.zipf(1.2, rows) % (rows // 4)]),
        "spent": holed(rng.lognormal(3, 1.2, rows).round(2)),
        "items": holed(rng.integers(-4, 12, rows)),
    }
    return {"visits": visits, "purchases": stream(rows // 5)}


class Queries:
    """Each query comes with the number of leading columns that name a row."""

    def __init__(self, tables, seed, bucket=_HOUR, always=None):
        """Times are multiples of `bucket`. `always` is a condition that every SELECT of a stream has."""
        self.always = [always] if always else []
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.visits = {name: pa.array(column) for name, column in tables["visits"].items()}
        self.bucket = bucket

    def take(self, count):
        forms = [self.totals] * 3 + [self.ranks, self.top, self.item, self.sets, self.join, self.per_user]
        forms += [self.ratio]
        return [self.pick(forms)() for _ in range(count)]

    def value(self, field):
        column = self.visits[field]
        value = column[self.random.randrange(len(column))].as_py()
        if isinstance(value, datetime):
            return f"'{value - (value - START) % self.bucket}'"
        return "NULL" if value is None else f"'{value}'" if isinstance(value, str) else repr(value)

    def logic(self, atom, depth=2):
        if not depth or self.random.random() < 0.55:
            return atom()
        left, right = self.logic(atom, depth - 1), self.logic(atom, depth - 1)
        return self.pick([f"({left} AND {right})", f"({left} OR {right})", f"NOT ({left})"])

    def equality(self, field):
        values = ", ".join(self.value(field) for _ in range(3))
        tests = [f"= {self.value(field)}", f"<> {self.value(field)}", f"IN ({values})", f"NOT IN ({values})"]
        return f"{field} {self.pick([*tests, *tests[:3], 'IS NULL', 'IS NOT NULL'])}"

    def order(self, field):
        low, high = self.value(field), self.value(field)
        tests = [f"{self.pick(['<', '<=', '>', '>='])} {low}", f"BETWEEN {low} AND {high}"]
        return self.pick([f"{field} {self.pick(tests)}", f"{low} < {field}", self.equality(field)])

    def on_cells(self, paid=True):
        time = self.value("ts")
        atoms = [self.equality("site"), f"ts >= {time}", f"ts < {time}", f"{time} <= ts", "site LIKE '%s%'"]
        atoms += [f"date_trunc('day', ts) <= {time}", f"ts::DATE = {time}", "site >= 'B'"]
        atoms += [f"ts BETWEEN {' AND '.join(sorted([time, self.value('ts')]))}"] * (self.bucket < _HOUR)
        return self.pick(atoms + ["paid", "paid IS NOT TRUE", "paid = false"] * paid)

    def where(self, *conditions, paid=True):
        cells = [self.logic(lambda: self.on_cells(paid)) for _ in range(self.pick([0, 1, 1, 2]))]
        conditions = [*cells, *conditions, *self.always]
        return f" WHERE {' AND '.join(conditions)}" if conditions else ""

    def grouped(self, aggregates, *conditions):
        width = self.pick(
            ["date_trunc('month', ts)", "date_trunc('week', ts)", "time_bucket(INTERVAL '9 days', ts)"]
        )
        keys = self.random.sample(["site", "paid", width], self.pick([0, 0, 1, 1, 2]))
        chosen = self.random.sample(aggregates, self.random.randint(1, min(3, len(aggregates))))
        if self.random.random() < 0.25 and " / " not in chosen[0]:
            chosen[0] += f" FILTER (WHERE {self.on_cells()})"
        group = self.pick([", ".join(keys), "ALL", ", ".join(map(str, range(1, len(keys) + 1)))])
        sql = f"SELECT {', '.join([*keys, *chosen])} FROM visits{self.where(*conditions)}"
        return sql + f" GROUP BY {group}" * bool(keys), len(keys)

    def totals(self):
        field, fraction = self.pick(["spent", "items"]), self.pick([0, 0.01, 0.07, 0.25, 0.9, 0.99, 1])
        aggregates = [f"{name}({field})" for name in ("count", "sum", "avg", "min", "max", "median")]
        aggregates += [
            "count(*)",
            "count(user)",
            "count(DISTINCT user)",
            "approx_count_distinct(page)",
            "max(ts)",
        ]
        aggregates += [f"quantile_disc({field}, {fraction})", f"quantile_disc({field}, [0.1, 0.5])"]
        aggregates += [f"histogram({field}, [1, 5, 30])", "count(DISTINCT site)", "min(site)"]
        sql, keys = self.grouped([*aggregates, "100 * count(DISTINCT user) / count(*) - 1"])
        if keys and self.random.random() < 0.5:
            measure = self.pick(["count(*)", "count(DISTINCT user)", "max(spent)"])
            sql += f" HAVING {measure} > {self.pick([0, 20, 300])} OR min(items) = 0" * self.pick([0, 1])
            positions = ", ".join(map(str, range(1, keys + 1)))
            sql += f" ORDER BY {measure} {self.pick(['DESC', 'ASC', 'DESC NULLS FIRST'])}, {positions}"
            sql += self.pick(["", " LIMIT 3", " LIMIT 2 OFFSET 1"])
        return sql, keys

    def ratio(self):
        measure = self.pick(["count(*)", "count(DISTINCT user)", "sum(spent)"])
        above, below = (f"(SELECT {measure} FROM visits{self.where()})" for _ in range(2))
        return f"SELECT {above} / {below}", 0

    def ranks(self):
        field = self.pick(["spent", "items"])
        return self.grouped(["count(*)", f"count({field})"], self.logic(lambda: self.order(field)))

    def top(self):
        time = self.value("ts")
        change = f"abs(count(*) FILTER (WHERE ts >= {time}) - count(*) FILTER (WHERE ts < {time}))"
        measure = self.pick(["count(*)", "count(*)", "sum(spent)", "sum(items)", change])
        keys = self.pick(["page", "page", "page, site"])
        where = self.where(*[self.equality("page")] * (self.random.random() < 0.2))
        sql = f"SELECT {keys}, {measure} AS n, count(page) FROM visits{where} GROUP BY {keys}"
        order = "round(n, 4)" if measure == "sum(spent)" else "n"
        return f"{sql} ORDER BY {order} DESC, {keys} LIMIT {self.pick([1, 5, 10])}", keys.count(",") + 1

    def item(self):
        condition = self.logic(lambda: self.pick([self.equality("page")] * 5 + ["page LIKE '%1'"]), 1)
        return self.grouped(["count(*)", "count(page)", "sum(spent)", "sum(items)"], condition)

    def users(self, depth=2):
        if not depth or self.random.random() < 0.4:
            where = self.where("user IS NOT NULL", paid=False)
            return f"SELECT user FROM {self.pick(['visits', 'purchases'])}{where}"
        sides = [self.pick(["{}", "({})"]).format(self.users(depth - 1)) for _ in range(2)]
        return f" {self.pick(['UNION', 'INTERSECT', 'EXCEPT'])} ".join(sides)

    def member(self):
        return self.logic(lambda: f"user {self.pick(['IN', 'IN', 'NOT IN'])} ({self.users(1)})", 1)

    def sets(self):
        operation = self.pick(["UNION", "INTERSECT", "EXCEPT"])
        return f"SELECT count(*) FROM ({self.users()} {operation} {self.users()})", 0

    def join(self):
        aggregates = [
            "count(*)",
            "count(DISTINCT user)",
            "avg(spent)",
            "sum(spent)",
            "sum(items)",
            "count(items)",
        ]
        return self.grouped(aggregates, self.member())

    def per_user(self):
        total = self.pick(["sum(spent)", "sum(items)", "count(*)", "avg(items)", "sum(spent) / count(*)"])
        having = self.pick(["", "", " HAVING count(*) > 1"])
        where = self.where(*[self.member()] * self.pick([0, 1]))
        outer = ["count(*)", "count(user)", "avg(total)", "sum(total)", "median(total)", "max(total)"]
        outer += ["quantile_disc(total, 0.9)", "count(*) FILTER (WHERE total > 20.0001)"]
        inner = f"SELECT user, {total} AS total FROM visits{where} GROUP BY user{having}"
        return f"SELECT {', '.join(self.random.sample(outer, 2))} FROM ({inner})", 0

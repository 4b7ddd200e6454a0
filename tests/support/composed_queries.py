"""A seeded generator of queries that build on other queries' results, for the streams of `SHOP`."""

from tests.support.queries import Queries

_MEASURES = [
    *("count(*)", "count(DISTINCT user)", "sum(items)", "max(spent)", "count(page)"),
    *(
        "quantile_disc(items, 0.9)",
        "count(*) FILTER (WHERE paid)",
        "count(DISTINCT user) FILTER (WHERE paid)",
    ),
]  # sums of floats are left out, since their last digit would decide ties
_FRACTIONAL = ["sum(spent)", "avg(spent)", "median(spent)", "quantile_cont(items, 0.33)", "avg(items)"]
_STEPS = [
    *("date_trunc('day', ts)", "ts::DATE", "time_bucket(INTERVAL '6 hours', ts)", "date_trunc('hour', ts)"),
    *("hour(ts)", "isodow(ts)", "strftime(ts, '%m-%d')", "EXTRACT(day FROM ts)"),
    *("(ts AT TIME ZONE 'America/New_York')::DATE", "hour(timezone('Asia/Tokyo', ts))"),
]
_GROUPS = [
    "site",
    "paid",
    "lower(site)",
    "CASE WHEN site LIKE 'A%' THEN 'a' ELSE 'other' END",
    "length(site)",
]


class ComposedQueries(Queries):
    """No result depends on how ties are broken."""

    def take(self, count):
        forms = [self.cases, self.subtotals, self.of_rows, self.again, self.again, self.joined, self.stacked]
        forms += [self.window, self.window, self.qualified, self.with_subquery, self.listed]
        forms += [self.rolling, self.retention, self.joined_on_user, self.per_user_again]
        return [self.pick(forms)() for _ in range(count)]

    def measure(self):
        return self.pick(_MEASURES + _FRACTIONAL)

    def key(self):
        return self.pick(_GROUPS + _STEPS)

    def result(self, *keys, measure=None):
        """Its columns are k0, k1 and so on, and then n."""
        named = "".join(f"{key} AS k{at}, " for at, key in enumerate(keys))
        return f"SELECT {named}{measure or self.measure()} AS n FROM visits{self.where()} GROUP BY ALL"

    def over(self, inner, outer):
        """`outer` reads the table t."""
        if outer.count("FROM t") == 1 and self.random.random() < 0.5:
            return outer.replace("FROM t", f"FROM ({inner}) AS t")
        return f"WITH t AS ({inner}) {outer}"

    def cases(self):
        test, other = self.logic(self.on_cells, 1), self.on_cells()
        aggregates = [
            f"sum(CASE WHEN {test} THEN 1 ELSE 0 END)",
            f"sum(CASE WHEN {test} THEN spent WHEN {other} THEN items END)",
            f"avg(CASE WHEN {test} THEN spent ELSE 0 END)",
            f"max(CASE WHEN {test} THEN items END)",
            f"count(DISTINCT CASE WHEN {test} THEN user END)",
            f"count(CASE WHEN {self.order('spent')} THEN 1 END)",
            f"count_if({test})",
            f"avg(({test})::INTEGER)",
            f"median(spent) FILTER (WHERE {test})",
            f"CASE WHEN count(DISTINCT user) > {self.pick([5, 200])} THEN count(*) ELSE -1 END",
            f"coalesce(sum(items) FILTER (WHERE {test}), 0) * 2 - count(*)",
        ]
        chosen = ", ".join(self.random.sample(aggregates, 2))
        return f"SELECT {self.key()}, {chosen} FROM visits{self.where()} GROUP BY 1", 1

    def subtotals(self):
        one, other = self.pick(_GROUPS), self.pick(_STEPS[:3])
        sets = [
            f"ROLLUP ({one}, {other})",
            f"CUBE ({one}, {other})",
            f"GROUPING SETS (({one}), ({other}), ())",
        ]
        shown = f"{one}, {other}, grouping({one}, {other}), {self.measure()}"
        return f"SELECT {shown} FROM visits{self.where()} GROUP BY {self.pick(sets)}", 3

    def of_rows(self):
        rows = f"SELECT *, {self.key()} AS k, spent AS cost FROM visits{self.where()}"
        measure = self.measure().replace("spent", self.pick(["spent", "cost"]))
        return self.over(rows, f"SELECT k, {measure} FROM t{self.where()} GROUP BY k"), 1

    def again(self):
        """Aggregates of results, some of which are chosen by an estimate."""
        measure, least = self.pick(_MEASURES), self.pick([1, 10, 100])
        inner = self.result(self.pick(_GROUPS), self.pick(_STEPS), measure=measure)
        inner += self.pick(["", "", f" HAVING {measure} > {least}", " ORDER BY n DESC, k0, k1 LIMIT 5"])
        outer = [f"{name}(n)" for name in ("sum", "avg", "min", "max", "median", "count", "stddev")]
        shown = ", ".join(self.random.sample([*outer, "count(*)", "count(DISTINCT k1)", "max(k1)"], 2))
        where = self.pick(["", "", f" WHERE n >= {least}"])
        if self.random.random() < 0.5:
            return self.over(inner, f"SELECT {shown} FROM t{where}"), 0
        return self.over(inner, f"SELECT k0, {shown} FROM t{where} GROUP BY k0"), 1

    def joined(self):
        key, kind = self.pick(["site", *_STEPS]), self.pick(["", "LEFT ", "RIGHT ", "FULL "])
        bought = (
            f"SELECT {key} AS k0, count(DISTINCT user) AS n FROM purchases{self.where(paid=False)} GROUP BY 1"
        )
        value = self.pick(
            ["a.n - b.n", "b.n / a.n", "coalesce(a.n, 0) + coalesce(b.n, 0)", "greatest(a.n, b.n)"]
        )
        tables = f"WITH a AS ({self.result(key)}), b AS ({self.pick([bought, self.result(key)])})"
        join = f"a {kind}JOIN b ON a.k0 IS NOT DISTINCT FROM b.k0"
        return f"{tables} SELECT coalesce(a.k0, b.k0), a.n, {value} FROM {join}", 1

    def stacked(self):
        key = self.key()
        parts = (f"SELECT {at} AS part, * FROM ({self.result(key)})" for at in range(self.pick([2, 3])))
        union = " UNION ALL ".join(parts)
        return self.pick([(union, 2), (self.over(union, "SELECT k0, sum(n) FROM t GROUP BY 1"), 1)])

    def window(self):
        along, by_size = "(PARTITION BY k0 ORDER BY k1", "(PARTITION BY k0 ORDER BY n DESC, k1)"
        windows = [
            f"sum(n) OVER {along})",
            f"avg(n) OVER {along} ROWS BETWEEN 2 PRECEDING AND CURRENT ROW)",
            f"max(n) OVER {along} ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING)",
            f"n - lag(n) OVER {along})",
            f"lead(n, 2, 0) OVER {along})",
            f"n / first_value(n) OVER {along})",
            "n / sum(n) OVER (PARTITION BY k1)",
            "count(*) OVER ()",
            f"row_number() OVER {by_size}",
            f"sum(n) OVER {by_size}",
            "rank() OVER (ORDER BY n)",
        ]
        inner = self.result(self.pick(_GROUPS), self.pick(_STEPS), measure=self.pick(_MEASURES))
        return self.over(inner, f"SELECT k0, k1, {', '.join(self.random.sample(windows, 2))} FROM t"), 2

    def qualified(self):
        group, measure, most = self.pick(_GROUPS), self.pick(_MEASURES), self.pick([1, 3])
        key, measure = self.pick([(self.pick(_STEPS), measure), ("page", "count(*)")])
        place = f"row_number() OVER (PARTITION BY {group} ORDER BY {measure} DESC, {key})"
        grouped = f"FROM visits{self.where()} GROUP BY 1, 2"
        if self.random.random() < 0.5:
            return f"SELECT {group}, {key}, {measure} {grouped} QUALIFY {place} <= {most}", 2
        inner = f"SELECT {group} AS k0, {key} AS k1, {measure} AS n, {place} AS place {grouped}"
        return self.over(inner, f"SELECT k0, k1, n FROM t WHERE place <= {most}"), 2

    def with_subquery(self):
        measure, bought = self.pick(_MEASURES), f"FROM purchases p{self.where(paid=False)}"
        busy = f"SELECT site FROM visits GROUP BY site HAVING count(DISTINCT user) > {self.pick([10, 100])}"
        tests = [f"site IN (SELECT site {bought})", f"site IN ({busy})"]
        tests += [f"{self.pick(['', 'NOT '])}EXISTS (SELECT 1 FROM purchases p WHERE p.user = v.user)"]
        tests += ["ts >= (SELECT date_trunc('day', max(ts)) FROM visits)"]
        whole = f"(SELECT {measure} FROM visits{self.where()})"
        return self.pick(
            [
                (f"SELECT paid, count(*) FROM visits v{self.where(self.pick(tests))} GROUP BY 1", 1),
                (f"SELECT {self.key()}, {measure} / {whole} FROM visits{self.where()} GROUP BY 1", 1),
                (
                    self.over(
                        self.result(self.key(), measure=measure), "FROM t WHERE n > (SELECT avg(n) FROM t)"
                    ),
                    1,
                ),
            ]
        )

    def listed(self):
        return f"SELECT DISTINCT {self.pick(_GROUPS)}, {self.pick(_STEPS)} FROM visits{self.where()}", 2

    def active(self, stream="visits"):
        step = self.pick(["ts::DATE", "(ts AT TIME ZONE 'America/New_York')::DATE"])
        where = self.where("user IS NOT NULL", paid=stream == "visits")
        return f"SELECT DISTINCT user, {step} AS day FROM {stream}{where}"

    def rolling(self):
        days = f"SELECT DISTINCT ts::DATE AS day FROM visits{self.where()}"
        within = f"a.day BETWEEN d.day - {self.pick([0, 1, 6])} AND d.day"
        join = f"({days}) d {self.pick(['', 'LEFT '])}JOIN ({self.active()}) a ON {within}"
        return f"SELECT d.day, count(DISTINCT a.user) FROM {join} GROUP BY 1", 1

    def retention(self):
        first = "SELECT user, min(day) AS cohort FROM a GROUP BY user"
        counted = self.pick(["count(*)", "count(DISTINCT a.user)"])
        matrix = f"SELECT cohort, day - cohort, {counted} FROM a JOIN f ON a.user = f.user GROUP BY 1, 2"
        return f"WITH a AS ({self.active()}), f AS ({first}) {matrix}", 2

    def joined_on_user(self):
        other = self.active(self.pick(["visits", "purchases"]))
        on = f"b.user = a.user AND b.day {self.pick(['= a.day', '= a.day + 1', '>= a.day'])}"
        shown = self.random.sample(["count(*)", "count(b.user)", "count(DISTINCT a.user)", "max(b.day)"], 2)
        join = f"({self.active()}) a {self.pick(['', 'LEFT '])}JOIN ({other}) b ON {on}"
        return f"SELECT a.day, {', '.join(shown)} FROM {join} GROUP BY 1", 1

    def per_user_again(self):
        total = self.pick(["count(*)", "sum(items)", "count(DISTINCT site)", "count(DISTINCT ts::DATE)"])
        inner = f"SELECT user, {total} AS n, sum(spent) AS spent FROM visits{self.where()} GROUP BY user"
        band = self.pick(["least(n, 3)", "n > 1", "CASE WHEN n < 2 THEN 'few' ELSE 'many' END"])
        shown = self.pick(["count(*)", "avg(spent)", "sum(n)", "count(*) / sum(count(*)) OVER ()"])
        return self.over(inner, f"SELECT {band}, {shown} FROM t GROUP BY 1"), 1

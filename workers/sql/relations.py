"""A table whose values and rows may be uncertain, as SQL that has yet to run.

An estimate's column has three more beside it. A row has a chance of belonging, and may stand for many rows
of which nothing more is known. This is the model of Feng, Glavic, Huber and Kennedy (2021).
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from sketchwood.algorithms.core.columns import Floats, Hashes
from sketchwood.algorithms.sketches.estimate import Estimate
from sketchwood.algorithms.sketches.theta import ALL
from sketchwood.workers.sql.context import Context
from sketchwood.workers.sql.syntax import Node, function_name

# A chance of 1 is certain. Any other only shapes the best guess: rows above UNLIKELY are shown.
LIKELY, UNLIKELY = "0.999999999e0", "1e-9"
SHOWN = f"_chance > {UNLIKELY}"


class Term(NamedTuple):
    """The SQL of a value, and of its bounds, which are NULL on a side that has none.

    `doubt` is 0 if the value is exact, 1 if the truth is within the bounds, and 2 if it may also be NULL.
    """

    value: str
    low: str = "NULL"
    high: str = "NULL"
    doubt: str = "2"

    @classmethod
    def exact(cls, value: str) -> "Term":
        return cls(value, value, value, "0")

    @property
    def is_exact(self) -> bool:
        return self.doubt == "0"


class OrNull(Estimate):
    """An estimate of what may turn out to be NULL."""


class Sampling(NamedTuple):
    """Each row comes from one key alone, and only the keys whose hashes are below `theta` are there."""

    key: str
    copies: frozenset[str]  # the columns that equal the key in every row
    theta: int
    most_keys: float  # in the sample or outside it
    # For a column of sums: the stream's sampled keys, their sums, and the sums of all its keys by bucket.
    totals: Mapping[str, tuple[Hashes, Floats, Floats]]
    key_or_null: frozenset[str] = frozenset()  # more columns: those that an outer join may have emptied
    is_unique: bool = False  # whether no key has two rows

    def is_key(self, node: Node) -> bool:
        """Whether its value is the row's key, or NULL."""
        if isinstance(node, exp.Column):
            return node.name in self.copies | self.key_or_null
        results = [*(branch.args["true"] for branch in node.args.get("ifs", ())), node.args.get("default")]
        results = node.expressions if function_name(node) == "coalesce" else list(filter(None, results))
        return bool(results) and all(isinstance(each, exp.Null) or self.is_key(each) for each in results)


class LazyColumn(NamedTuple):
    """A column that is worked out in Python from others, and so only for the rows that come to need it."""

    inputs: list[str]
    values: Callable[[pa.Table], Iterable[Any]]
    type: pa.DataType
    by_chance: bool


@dataclass
class Relation:
    context: Context
    base: str
    columns: list[str]
    estimates: set[str] = field(default_factory=set)
    in_doubt: bool = False  # whether it has the columns _chance and _many
    trusting: bool = False  # whether bounds that hold only by chance have decided which rows it has
    may_doubt: bool = False  # whether, with other data, it could be in doubt
    sampling: Sampling | None = None
    pending: dict[str, LazyColumn] = field(default_factory=dict)
    layers: list[dict[str, str]] = field(default_factory=list)  # each adds columns to those before it

    @classmethod
    def of(cls, context: Context, table: pa.Table) -> "Relation":
        """The table has its bounds and chances under the names that they have here."""
        names = table.column_names
        columns = [name for name in names if name[-1].isdigit()]
        estimates = {name for name in columns if f"{name}_doubt" in names}
        return cls(context, context.database.lend(table), columns, estimates, "_chance" in names)

    @property
    def sql(self) -> str:
        sql = self.base
        for layer in self.layers:
            sql = f"(SELECT *, {', '.join(f'{text} AS {name}' for name, text in layer.items())} FROM {sql})"
        return sql

    @property
    def chance(self) -> str:
        return "_chance" if self.in_doubt else "1"

    @property
    def many(self) -> str:
        return "_many" if self.in_doubt else "1"

    @property
    def is_sampled(self) -> bool:
        return self.sampling is not None and self.sampling.theta < ALL

    @property
    def at_hand(self) -> pa.Table | None:
        """Its table, if it needs no SQL run. Columns are then chosen and renamed without DuckDB."""
        return None if self.layers else self.context.database.lent.get(self.base)

    def attach(self, table: pa.Table, columns: Mapping[str, Any] = {}) -> None:
        """Becomes this table, with these further columns."""
        for name, values in columns.items():
            table = table.drop_columns([name] * (name in table.column_names)).append_column(name, [values])
        self.base, self.layers = self.context.database.lend(table), []

    def term(self, name: str) -> Term:
        is_estimate = name in self.estimates
        return Term(name, f"{name}_low", f"{name}_high", f"{name}_doubt") if is_estimate else Term.exact(name)

    def parts(self, names: Iterable[str]) -> list[str]:
        return [part for name in names for part in self.term(name)[: 4 if name in self.estimates else 1]]

    def add(self, sql: str, name: str | None = None) -> str:
        """A working column, which lasts until the relation is next reshaped."""
        name, used = name or self.context.database.name(), set(re.findall(r"\w*__\d+\w*", sql))
        depth = max((at + 1 for at, layer in enumerate(self.layers) if not used.isdisjoint(layer)), default=0)
        self.layers += [{}] * (depth == len(self.layers))
        self.layers[depth][name] = sql
        return name

    def put(self, term: Term, name: str | None = None, settles: bool = True) -> Term:
        """Adds a column. If it `settles`, bounds that meet make it exact, unless they hold only by chance."""
        self.columns.append(name := name or self.context.database.name())
        if term == self.term(term.value) and (table := self.at_hand) and term.value in table.column_names:
            parts = self.parts([term.value])
            self.attach(table, {name + p.removeprefix(term.value): table[p].combine_chunks() for p in parts})
            self.estimates.update([name] * (not term.is_exact))
            return self.term(name)
        if term.is_exact:
            return Term.exact(self.add(term.value, name))
        value, low, high, doubt = map(self.add, term)
        met = f"{doubt} = 1 AND {low} = {high}" if settles and not self.context.by_chance else "false"
        self.add(f"CASE WHEN {met} THEN TRY(cast_to_type({low}, {value})) ELSE {value} END", name)
        self.add(f"CASE WHEN {met} THEN 0 ELSE {doubt} END", f"{name}_doubt")
        for side, bound in (("low", low), ("high", high)):
            finite = f"WHEN isfinite(TRY_CAST({bound} AS DOUBLE)) IS NOT false"
            typed = f"TRY(cast_to_type({bound}, {value}))"
            self.add(f"CASE WHEN {doubt} = 0 THEN {value} {finite} THEN {typed} END", f"{name}_{side}")
        self.estimates.add(name)
        return self.term(name)

    def reshape(self, names: Iterable[str] | None = None, rest: str = "", **doubt: str) -> "Relation":
        """Keeps these columns and those that they rely on. `doubt` may have a new `chance` and `many`."""
        names = list([*self.columns, *self.pending] if names is None else names)
        self.pending = {name: self.pending[name] for name in names if name in self.pending}
        names += [name for each in self.pending.values() for name in each.inputs]
        names += [self.sampling.key] if self.sampling else []
        self.columns = [name for name in dict.fromkeys(names) if name not in self.pending]
        parts, self.estimates = self.parts(self.columns), self.estimates & set(self.columns)
        if (table := self.at_hand) is not None and parts and not (rest or doubt):
            self.attach(table.select(parts + ["_chance", "_many"] * self.in_doubt))
            return self
        if self.in_doubt or doubt:
            chance, many = doubt.get("chance", self.chance), doubt.get("many", self.many)
            parts += f"({chance})::DOUBLE AS _chance", f"({many})::DOUBLE AS _many"
            self.in_doubt = True
        self.base, self.layers = f"(SELECT {', '.join(parts) or 1} FROM {self.sql} {rest})", []
        return self

    def keep(self, truth: Term) -> None:
        """The rows for which a condition holds, or may."""
        if truth.is_exact:
            self.reshape(rest=f"WHERE {truth.value}")
        else:
            self.trusting |= self.context.by_chance
            chance = self.add(chance_of(truth))
            self.reshape(rest=f"WHERE {chance} > 0", chance=f"least({self.chance}, {chance})")

    def table(self) -> pa.Table:
        """Runs the SQL. From then on, what has proved exact or certain costs nothing."""
        parts = [*self.parts(self.columns), *["_chance", "_many"] * self.in_doubt]
        if (table := self.at_hand) is None or not parts:
            table = self.context.database.run(f"SELECT {', '.join(parts) or 1} FROM {self.sql}")
        table = table.select(parts or table.column_names)
        self.estimates = {n for n in self.estimates if pc.max(table[f"{n}_doubt"]).as_py()}
        self.in_doubt = self.in_doubt and pc.min(table["_chance"]).as_py() not in (1, None)
        self.attach(table)
        return table

    def resolve(self, names: Iterable[str]) -> None:
        """Works out those of these columns that are pending."""
        if not (wanted := [name for name in dict.fromkeys(names) if name in self.pending]):
            return
        table, added = self.table(), dict[str, pa.Array]()
        # Row by row, so that several columns can share one reading of a sketch.
        rows = list(zip(*(self.pending[name].values(table) for name in wanted), strict=True))
        for at, name in enumerate(wanted):
            _, _, kind, by_chance = self.pending.pop(name)
            arrays = arrays_of(name, [row[at] for row in rows], kind)
            added |= arrays
            self.columns.append(name)
            if len(arrays) > 1:
                self.estimates.add(name)
                self.context.by_chance |= by_chance
        self.attach(table, added)

    def renamed(self, names: Mapping[str, str]) -> "Relation":
        """A copy that has only these columns: each new name with its old one."""
        self.resolve(names.values())
        names, sampling = dict(names), self.sampling
        if sampling:
            names[key := self.context.database.name()] = sampling.key
            copies = frozenset(new for new, old in names.items() if old in sampling.copies or new == key)
            totals = {new: sampling.totals[old] for new, old in names.items() if old in sampling.totals}
            key_or_null = frozenset(new for new, old in names.items() if old in sampling.key_or_null)
            sampling = sampling._replace(key=key, copies=copies, totals=totals, key_or_null=key_or_null)
        parts = {new + p.removeprefix(old): p for new, old in names.items() for p in self.parts([old])}
        parts |= {name: name for name in ("_chance", "_many") if self.in_doubt}
        base = f"(SELECT {', '.join(f'{old} AS {new}' for new, old in parts.items()) or 1} FROM {self.sql})"
        if (table := self.at_hand) is not None and parts:
            base = self.context.database.lend(pa.table({new: table[old] for new, old in parts.items()}))
        self.context.estimated |= {new for new, old in names.items() if old in self.context.estimated}
        return replace(
            self,
            base=base,
            columns=list(names),
            estimates={new for new, old in names.items() if old in self.estimates},
            sampling=sampling,
            pending={},
            layers=[],
        )

    def copy(self) -> "Relation":
        self.reshape()
        return replace(self, columns=[*self.columns], estimates={*self.estimates}, layers=[])

    def append(self, others: Sequence["Relation"]) -> None:
        """A column that one of them lacks is NULL there."""
        everyone = [self, *others]
        estimates, selects = {name for each in everyone for name in each.estimates}, []
        for each in everyone:
            parts = [
                f"{part} AS {name}{suffix}"
                for name in each.columns
                for part, suffix in zip(each.term(name), ("", "_low", "_high", "_doubt"), strict=True)
                if name in estimates or not suffix
            ]
            parts += [f"0 AS {name}_doubt" for name in estimates.difference(each.columns)]
            if any(other.in_doubt for other in everyone):
                parts += f"{each.chance}::DOUBLE AS _chance", f"{each.many}::DOUBLE AS _many"
            selects.append(f"SELECT {', '.join(parts) or 1} FROM {each.sql}")
        self.base, self.layers, self.estimates = f"({' UNION ALL BY NAME '.join(selects)})", [], estimates
        self.columns = list(dict.fromkeys(name for each in everyone for name in each.columns))
        for flag in ("in_doubt", "trusting", "may_doubt"):
            setattr(self, flag, any(getattr(each, flag) for each in everyone))

    def add_unseen(self, many: float, known: Mapping[str, Term] = {}) -> None:
        """Allows for up to so many more rows, which may hold anything but in the `known` columns."""
        row = Relation(self.context, "(SELECT 1)", [])
        exact = [name for each in self.pending.values() for name in each.inputs]
        for name in set(self.columns).difference(exact, [self.sampling.key] if self.sampling else []):
            term = known.get(name, Term("NULL"))
            for part, suffix in zip(term, ("", "_low", "_high", "_doubt"), strict=True):
                row.add(part, name + suffix)
            row.columns.append(name)
            row.estimates |= set() if term.is_exact else {name}
        self.append([row.reshape(chance=UNLIKELY, many=f"'{many}'")])

    def narrow(self, theta: int) -> None:
        """To a smaller sample of the keys."""
        if self.sampling and theta < self.sampling.theta:
            self.reshape(rest=f"WHERE coalesce({self.sampling.key}, 0) < {theta}")
            self.sampling = self.sampling._replace(theta=theta)

    def end_sampling(self) -> None:
        """Before a step that mixes keys and cannot be scaled up. The keys that are not here become unseen."""
        was_sampled, self.sampling = self.is_sampled, None
        if was_sampled:
            self.context.warn("Some rows come from a sample of keys, and could not be scaled up.")
            self.add_unseen(math.inf)


def chance_of(truth: Term) -> str:
    value, low, high, doubt = truth
    return (
        f"CASE WHEN {doubt} < 2 AND {low} THEN 1 WHEN {doubt} = 0 OR NOT {high} THEN 0 "
        f"WHEN {value} THEN {LIKELY} ELSE {UNLIKELY} END"
    )


def arrays_of(name: str, values: Sequence[Any], kind: pa.DataType) -> dict[str, pa.Array]:
    """The columns for some values, each of which may be an `Estimate`."""
    doubts = [isinstance(v, Estimate) and 1 + (type(v) is OrNull or v.value is None) for v in values]
    if not any(doubts):
        return {name: pa.array(values, kind)}
    sides = zip(*(v if doubt else (v, v, v) for v, doubt in zip(values, doubts, strict=True)), strict=True)
    finite = ([None if bound in (math.inf, -math.inf) else bound for bound in side] for side in sides)
    arrays = [*(pa.array(side, kind) for side in finite), pa.array(map(int, doubts), pa.int32())]
    return dict(zip((name, f"{name}_low", f"{name}_high", f"{name}_doubt"), arrays, strict=True))

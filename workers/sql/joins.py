"""Joins, unions and subqueries of relations that may be uncertain, or samples of keys."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from sketchwood.algorithms.sketches.theta import ALL
from sketchwood.workers.sql.intervals import term_of, truth_between
from sketchwood.workers.sql.relations import LIKELY, SHOWN, UNLIKELY, Relation, Sampling, Term
from sketchwood.workers.sql.syntax import Node, joined, names_in, text_of


def keep(rows: Relation, conditions: Sequence[Node]) -> None:
    """The exact ones go first, so that fewer rows need bounds."""
    rows.resolve(names := names_in(*conditions))
    rows.may_doubt |= not rows.context.estimated.isdisjoint(names)
    exact = [each for each in conditions if rows.estimates.isdisjoint(names_in(each))]
    for some in filter(None, (exact, [each for each in conditions if each not in exact])):
        rows.keep(term_of(rows, joined(exp.And, some)))


def join(
    left: Relation, right: Relation, side: str, conditions: Sequence[Node], is_shown: bool = False
) -> Relation:
    """`side` is "inner", "left", "right", "full", "semi" or "anti". `is_shown` if rows are not grouped."""
    sampling, name = _sampling_of(left, right, side, conditions), left.context.database.name
    keys = [each.sampling.key for each in (left, right) if each.sampling]
    outer = [each for each, own in ((left, "left"), (right, "right")) if side in (own, "full")]
    outer += [left] * (side in ("semi", "anti"))
    # A row that has no key may lack a match only because that is outside the sample.
    may_match = sampling is not None and sampling.theta < ALL and not all(each.sampling for each in outer)
    estimates, is_filter = left.estimates | right.estimates, side in ("semi", "anti")
    exact = [each for each in conditions if estimates.isdisjoint(names_in(each))]
    is_plain = len(exact) == len(conditions) and not (left.in_doubt or right.in_doubt or may_match)
    numbers = [] if is_plain else [each.put(Term.exact("row_number() OVER ()")).value for each in outer]
    for each in (left, right):
        each.reshape() if is_plain else each.reshape().table()
    estimates = left.estimates | right.estimates
    rows = replace(left, columns=left.columns + right.columns * (not (is_plain and is_filter)), layers=[])
    rows.estimates, rows.sampling = estimates & set(rows.columns), None
    rows.pending = left.pending | right.pending
    rows.trusting, rows.may_doubt = left.trusting or right.trusting, left.may_doubt or right.may_doubt
    rows.may_doubt |= not rows.context.estimated.isdisjoint(names_in(*conditions))
    on = " AND ".join(f"({text_of(each)})" for each in exact) or "true"
    if is_plain:
        parts = [f"coalesce({p}, 0) AS {p}" if p.endswith("_doubt") else p for p in rows.parts(rows.columns)]
        rows.base = f"(SELECT {', '.join(parts) or 1} FROM {left.sql} l {side} JOIN {right.sql} r ON {on})"
    else:
        _pair(rows, left, right, on, [each for each in conditions if each not in exact])
        rows.reshape().table()
        alone = [
            _unmatched(each, rows, number, side, may_match)
            for each, number in zip(outer, numbers, strict=True)
        ]
        rows = alone[0] if is_filter else rows
        rows.append([] if is_filter else alone)
        for own in outer if is_shown and not is_filter else ():
            _doubt_the_match(rows, [n for n in (right if own is left else left).columns if n not in keys])
    if sampling:
        key = rows.put(
            Term.exact(keys[0] if is_filter or len(keys) == 1 else f"coalesce({', '.join(keys)})"), name()
        ).value
        rows.sampling = sampling._replace(key=key, copies=sampling.copies | {key}, is_unique=False)
    return rows


def _doubt_the_match(rows: Relation, names: Sequence[str]) -> None:
    """An outer join's row is there with or without a match, so doubt of the match is doubt of its values."""
    rows.reshape(chance=rows.chance)
    names = [name for name in names if name in rows.columns]
    parts = [*rows.parts(name for name in rows.columns if name not in names), "_chance", "_many"]
    for name in names:
        x = rows.term(name)
        parts += name, f"CASE WHEN _chance < 1 THEN 2 ELSE {x.doubt} END AS {name}_doubt"
        parts += f"{x.low} AS {name}_low", f"{x.high} AS {name}_high"
    rows.base, rows.estimates = f"(SELECT {', '.join(parts)} FROM {rows.sql})", rows.estimates | set(names)


def _pair(rows: Relation, left: Relation, right: Relation, on: str, loose: Sequence[Node]) -> None:
    """The pairs that may match. An equality of columns is hashed, for the rows in which both are exact."""
    ways = [("true", "true", on)]
    for each in loose:
        if isinstance(each, exp.EQ) and type(each.this) is type(each.expression) is exp.Column:
            ours, theirs = sorted((each.this.name, each.expression.name), key=lambda n: n in right.columns)
            if ours in left.columns and theirs in right.columns:
                a, b = f"{left.term(ours).doubt} = 0", f"{right.term(theirs).doubt} = 0"
                ways = [(a, b, f"{on} AND {ours} = {theirs}"), (f"NOT {a}", "true", on), (a, f"NOT {b}", on)]
    chance, many = (
        [f"{n}.{p}" if r.in_doubt else "1" for n, r in (("l", left), ("r", right))]
        for p in ("_chance", "_many")
    )
    parts = [
        *rows.parts(rows.columns),
        f"least({', '.join(chance)}) AS _chance",
        f"{' * '.join(many)} AS _many",
    ]
    selects = (
        f"SELECT {', '.join(parts)} FROM (FROM {left.sql} WHERE {a}) l "
        f"JOIN (FROM {right.sql} WHERE {b}) r ON {test}"
        for a, b, test in ways
    )
    rows.base, rows.in_doubt = f"({' UNION ALL '.join(selects)})", True
    keep(rows, loose)


def _unmatched(own: Relation, pairs: Relation, number: str, side: str, may_match: bool) -> Relation:
    """One side's rows that may have no match; or for a semi join, that may have one."""
    best = f"(SELECT {number}, max({pairs.chance}) AS _best FROM {pairs.sql} GROUP BY 1)"
    rows = replace(own, base=f"(FROM {own.sql} LEFT JOIN {best} USING ({number}))", sampling=None, layers=[])
    rows.trusting, rows.may_doubt = pairs.trusting, pairs.may_doubt
    if side == "semi":
        return rows.reshape(rest="WHERE _best > 0", chance="_best")
    chance = (
        f"CASE WHEN _best > {UNLIKELY} THEN {UNLIKELY} WHEN _best > 0 OR {may_match} THEN {LIKELY} ELSE 1 END"
    )
    return rows.reshape(rest="WHERE coalesce(_best, 0) < 1", chance=f"least({own.chance}, {chance})")


def _sampling_of(left: Relation, right: Relation, side: str, conditions: Sequence[Node]) -> Sampling | None:
    """Two samples stay one only if they are joined on their keys."""
    ours, theirs = left.sampling, right.sampling
    pairs = [{c.this.name, c.expression.name} for c in conditions if isinstance(c, exp.EQ | exp.NullSafeEQ)]
    if not (ours and theirs and any(pair & ours.copies and pair & theirs.copies for pair in pairs)):
        if ours or side in ("semi", "anti"):
            right.end_sampling()
        only, is_nullable = (
            (ours, side in ("right", "full")) if ours else (right.sampling, side in ("left", "full"))
        )
        return (
            only._replace(copies=frozenset(), key_or_null=only.copies | only.key_or_null)
            if only and is_nullable
            else only
        )
    for each in (left, right):
        each.narrow(theta := min(ours.theta, theirs.theta))
    kept = {"inner": (ours, theirs), "right": (theirs,), "full": ()}.get(side, (ours,))
    most_keys = min((each.most_keys for each in kept), default=ours.most_keys + theirs.most_keys)
    copies = frozenset(name for each in kept for name in each.copies)
    key_or_null = ours.copies | theirs.copies | ours.key_or_null | theirs.key_or_null
    return Sampling("", copies, theta, most_keys, {**ours.totals, **theirs.totals}, key_or_null)


def union(parts: Sequence[Relation], holders: Sequence[int]) -> Relation:
    """The parts have the same columns. Only keys of the parts at `holders` will be kept, if it has any."""
    first, samplings = parts[0], [part.sampling for part in parts if part.sampling]
    copies = frozenset(first.columns).intersection(*(each.copies for each in samplings))
    if len(samplings) < len(parts):
        for part in parts:
            part.end_sampling()
    else:
        theta, sizes = min(each.theta for each in samplings), [each.most_keys for each in samplings]
        for part, own in zip(parts, samplings, strict=True):
            if part is not first:
                part.put(Term.exact(own.key), samplings[0].key)
            part.narrow(theta)
        most_keys = min((sizes[at] for at in holders), default=sum(sizes))
        first.sampling = Sampling(samplings[0].key, copies | {samplings[0].key}, theta, most_keys, {})
    first.append(parts[1:])
    return first


def is_among(rows: Relation, node: Node, choices: Relation, choice: str) -> str:
    """A column of `node IN (SELECT choice FROM choices)`."""
    ours, theirs = rows.sampling, choices.sampling
    if ours and theirs and node.name in ours.copies and choice in theirs.copies:
        rows.narrow(theirs.theta)
    else:
        choices.end_sampling()
    x, y, name = term_of(rows, node), choices.term(choice), rows.context.database.name()
    if choices.may_doubt or not rows.context.estimated.isdisjoint([choice, *names_in(node)]):
        rows.context.estimated.add(name)
    rows.trusting |= choices.trusting

    def among(condition: str) -> str:
        return f"{x.value} IN (SELECT {choice} FROM {choices.sql} WHERE {condition})"

    if x.is_exact and y.is_exact and not choices.in_doubt:
        return rows.put(Term.exact(among("true")), name).value
    is_open = f"{x.doubt} > 0 OR EXISTS (FROM {choices.sql} WHERE {y.doubt} > 0)"
    least = f"{x.doubt} = 0 AND {among(f'{choices.chance} = 1 AND {y.doubt} = 0')}"
    value = among(SHOWN if choices.in_doubt else "true")
    return rows.put(truth_between(rows, value, least, f"{is_open} OR {among('true')}", "2"), name).value


def only_value(rows: Relation, result: Relation, name: str) -> str:
    """A column with what a scalar subquery gives."""
    x = result.term(name)
    shown = f"FROM {result.sql} WHERE {result.chance} > {UNLIKELY}"
    term = Term(*(f"(SELECT {part} {shown})" for part in x))
    term = Term(term.value) if result.in_doubt else term._replace(doubt=f"coalesce({term.doubt}, 0)")
    return rows.put(
        term._replace(doubt=f"greatest({term.doubt}, {int(result.trusting)})"), settles=False
    ).value

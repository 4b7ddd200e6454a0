"""GROUP BY over rows and values that may be uncertain."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
from sqlglot import exp

from sketchwood.algorithms.sketches.estimate import Estimate
from sketchwood.workers.sql.calls import QUANTILES, AggregateCall
from sketchwood.workers.sql.intervals import any_doubt, term_of
from sketchwood.workers.sql.relations import LIKELY, SHOWN, UNLIKELY, LazyColumn, Relation, Term, chance_of
from sketchwood.workers.sql.syntax import call, joined, names_in, text_of

_EXTREMES = {"min": "min", "bool_and": "min", "max": "max", "bool_or": "max"}
_INFINITY = "'inf'::DOUBLE"


def spread_over_groups(rows: Relation, keys: Sequence[str]) -> None:
    """Copies a row whose keys are uncertain to each group that it may be in, and to one of unknown keys."""
    if not rows.estimates.isdisjoint(keys):
        rows.table()
    if not (loose := [rows.term(key) for key in keys if key in rows.estimates]):
        return
    rows.trusting |= rows.context.by_chance
    rows.reshape(chance=rows.chance)
    is_loose = " OR ".join(
        f"({t.doubt} > 0 AND (({t.doubt} = 1 AND {t.low} = {t.high}) IS NOT true))" for t in loose
    )
    is_guess = " AND ".join(f"({t.doubt} = 0 OR coalesce({t.value}, {t.low}) IS NOT NULL)" for t in loose)
    names_a_group = f"NOT ({is_loose}) OR ({SHOWN} AND {is_guess})"
    groups = f"SELECT DISTINCT {', '.join(keys)} FROM {rows.sql} WHERE {names_a_group}"
    same = [f"r.{key} IS NOT DISTINCT FROM g.{key}" for key in keys]
    fits = [
        f"CASE WHEN r.{key}_doubt = 0 THEN {equal} WHEN g.{key} IS NULL THEN r.{key}_doubt = 2 "
        f"ELSE (g.{key} BETWEEN r.{key}_low AND r.{key}_high) IS NOT false END"
        if key in rows.estimates
        else equal
        for key, equal in zip(keys, same, strict=True)
    ]
    parts = ", ".join(f"r.{part}" for part in rows.parts(name for name in rows.columns if name not in keys))
    own = f"CASE WHEN {' AND '.join(same)} AND _is_guess THEN {LIKELY} ELSE {UNLIKELY} END"
    pairs = (
        f"(SELECT {', '.join(f'g.{key}' for key in keys)}, least(_chance, {own}) AS _chance, _many, {parts} "
        f"FROM (SELECT *, {is_guess} AS _is_guess FROM {rows.sql} WHERE {is_loose}) r "
        f"JOIN ({groups}) g ON {' AND '.join(fits)})"
    )
    copies = replace(rows, base=pairs, estimates=rows.estimates - set(keys))
    unknown = rows.copy().reshape(rest=f"WHERE {is_loose}", chance=UNLIKELY)
    rows.reshape(rest=f"WHERE NOT ({is_loose})").estimates -= set(keys)
    rows.append([copies, unknown])


def aggregated(
    rows: Relation, keys: Sequence[str], calls: Mapping[str, AggregateCall], weights: Sequence[str] = ()
) -> Relation:
    """A row counts as many times as the product of its `weights`. Rows of uncertain keys have been spread."""
    terms = {name: bounded(rows, each, weights) for name, each in calls.items() if not each.reader}
    groups = replace(rows, columns=list(keys), estimates=rows.estimates & set(keys), layers=[], pending={})
    key_parts, name_of = rows.parts(keys), rows.context.database.name
    parts: dict[str, str] = {}
    for name, each in calls.items():
        if each.reader:
            inputs = [parts.setdefault(sql, name_of()) for sql in _cell_lists(rows, each, weights)]
            groups.columns += [new for new in inputs if new not in groups.columns]
            groups.pending[name] = _hedged(each.reader(inputs)) if rows.trusting else each.reader(inputs)
        else:
            found = terms[name]
            named = Term(*(parts.setdefault(sql, name_of()) for sql in found[: 1 if found.is_exact else 4]))
            terms[name] = Term.exact(named.value) if found.is_exact else named
    groups.in_doubt = rows.in_doubt and bool(keys)
    if groups.in_doubt:
        is_unknown = f"{any_doubt([rows.term(key) for key in keys])} > 0"
        parts["max(_chance) "] = "_chance"
        parts[f"CASE WHEN {is_unknown} THEN {_INFINITY} ELSE 1 END"] = "_many"
    selected = ", ".join([*key_parts, *(f"{sql} AS {name}" for sql, name in parts.items())])
    groups.base = f"(SELECT {selected or 'count(*)'} FROM {rows.sql} GROUP BY {', '.join(key_parts) or '()'})"
    for name, term in terms.items():
        groups.put(term, name, settles=calls[name].function not in ("sum", *QUANTILES))
    return groups


def bounded(rows: Relation, whole: AggregateCall, weights: Sequence[str] = (), over: str = "") -> Term:
    """An aggregate and its bounds, as SQL's own aggregates."""
    function, arguments = whole.function, whole.arguments
    has_rule = function in ("count", "sum", "avg", "distinct", *_EXTREMES) and len(arguments) < 2
    has_rule |= function in QUANTILES and len(arguments) == 2
    has_rule &= not any(isinstance(each, exp.Distinct | exp.Order) for each in arguments)
    x = term_of(rows, arguments[0]) if has_rule and arguments else Term.exact("1")
    inputs = [x] if has_rule else [rows.term(name) for name in names_in(*arguments)]
    chance, only = _chance(rows, whole)
    weight = "1" if whole.is_idempotent else _weight(whole, weights)

    def of(sql: str, *conditions: str) -> str:
        where = " AND ".join(filter(None, (only, *conditions)))
        return f"{sql}{f' FILTER (WHERE {where})' if where else ''} {over}"

    written = text_of(call(function, *arguments))
    if has_rule:
        options = "".join(f", {text_of(each)}" for each in arguments[1:])
        written = (
            f"count(DISTINCT {x.value})" if function == "distinct" else f"{function}({x.value}{options})"
        )
    if chance == "1" and all(term.is_exact for term in inputs) and not rows.trusting:
        if function == "count" and whole.summed:
            return Term.exact(f"coalesce({of(f'sum({_times(x.value, weight)})')}, 0)::BIGINT")
        if function == "count" and weight != "1":
            return Term.exact(f"coalesce({of(f'sum({weight})', f'{x.value} IS NOT NULL')}, 0)::BIGINT")
        return Term.exact(of(written if weight == "1" else f"sum({_times(x.value, weight)})"))

    counts = f"{chance} > 0" + f" AND ({x.doubt} > 0 OR {x.value} IS NOT NULL)" * has_rule
    counts += f" AND {x.high} IS DISTINCT FROM 0" * (function == "count" and bool(whole.summed))
    is_sure, is_shown = f"{chance} = 1 AND {x.doubt} < 2", f"{chance} > {UNLIKELY} AND {rows.many} = 1"
    unsure = of("count(*)", counts, f"({chance} < 1 OR {any_doubt(inputs)} > 0)")
    is_exact = "false" if rows.trusting else f"{unsure} = 0"
    doubt = f"CASE WHEN {is_exact} THEN 0 WHEN {of('count(*)', counts, is_sure)} > 0 THEN 1 ELSE 2 END"
    value, low, high = (
        of(written, is_shown),
        *(
            f"coalesce(TRY_CAST({bound} AS DOUBLE), {sign}{_INFINITY})"
            for bound, sign in ((x.low, "-"), (x.high, ""))
        ),
    )
    if not has_rule:
        return Term(value, doubt=f"2 * sign({doubt})")
    if function in _EXTREMES:
        extreme, sure_side = _EXTREMES[function], 1 if _EXTREMES[function] == "max" else 2
        is_open = of("count(*)", counts, f"{x[3 - sure_side]} IS NULL")
        inner = of(f"{extreme}({x[sure_side]})", counts, is_sure)
        outer = f"CASE WHEN {is_open} = 0 THEN {of(f'{extreme}({x[3 - sure_side]})', counts)} END"
        return Term(value, *((inner, outer) if extreme == "max" else (outer, inner)), doubt)
    if function in QUANTILES:  # further values move a quantile most when they all lie on one side of it
        low, high = (
            f"CASE WHEN {of(f'max({rows.many})', counts)} = 1 THEN "
            + of(f"{function}(CASE WHEN {is_sure} THEN {bound} ELSE {sign}{_INFINITY} END{options})", counts)
            + " END"
            for bound, sign in ((low, "-"), (high, ""))
        )
        return Term(value, low, high, doubt)
    if function == "avg":
        low, high = (
            f"CASE WHEN {of('bool_and(' + is_sure + ')', counts)} THEN {of(f'avg({bound})', counts)} "
            f"ELSE {of(f'{extreme}({bound})', counts)} END"
            for bound, extreme in ((low, "min"), (high, "max"))
        )
        return Term(value, low, high, doubt)
    if function == "distinct":
        known = f"{x.doubt} = 0"
        others = of(f"sum({_weight(whole, weights)} * {rows.many})", counts, f"NOT {known}")
        high = f"{of(written, counts, known)} + coalesce({others}, 0)"
        return Term(value, of(written, is_sure, known), high, f"least({doubt}, 1)")

    amount, losses, gains = x.value, f"least({low}, 0)", f"greatest({high}, 0)"
    if function == "count" and whole.summed:
        amount, low, losses = f"coalesce({x.value}, 1)", x.low, "0"
        high = gains = f"coalesce({x.high}, 1)"
    elif function == "count":
        amount, low, high, losses, gains = f"({x.value} IS NOT NULL)::BIGINT", "1", "1", "0", "1"
    elif whole.summed:
        losses = f"coalesce({whole.summed[1]}, -{_INFINITY})"
        gains = f"coalesce({x.value} - {whole.summed[1]}, {_INFINITY})"
    amount = rows.add(_times(amount, weight))
    guess = (
        f"CASE WHEN {chance} >= {LIKELY} THEN {amount} ELSE cast_to_type({amount} * {chance}, {amount}) END"
    )
    low, high = (
        f"CASE WHEN {is_sure} THEN {bound} WHEN {part} = 0 THEN 0 ELSE {part} * {rows.many} END * {weight}"
        for bound, part in ((low, losses), (high, gains))
    )
    total = Term(of(f"sum({guess})", is_shown), of(f"sum({low})", counts), of(f"sum({high})", counts), doubt)
    if function == "sum":
        return total
    value, low, high = (f"coalesce({part}, 0)" for part in total[:3])
    return Term(f"{value}::BIGINT", low, high, f"least({doubt}, 1)")


def _hedged(column: LazyColumn) -> LazyColumn:
    def values(table: pa.Table) -> Iterator[Estimate]:
        return (v if isinstance(v, Estimate) else Estimate.exactly(v) for v in column.values(table))

    return column._replace(values=values)


def _chance(rows: Relation, whole: AggregateCall) -> tuple[str, str]:
    """A row's chance of counting, and the part of the call's FILTER that is exact."""
    if not whole.conditions:
        return rows.chance, ""
    if (truth := term_of(rows, joined(exp.And, whole.conditions))).is_exact:
        return rows.chance, truth.value
    rows.trusting |= rows.context.by_chance
    return rows.add(f"least({rows.chance}, {chance_of(truth)})"), ""


def _weight(whole: AggregateCall, weights: Sequence[str]) -> str:
    others = [f"coalesce({name}, 1)" for name in weights if not whole.summed or name != whole.summed[0]]
    return " * ".join(others) or "1"


def _times(value: str, weight: str) -> str:
    """In a type that cannot overflow. A sum of booleans counts those that are true."""
    return value if weight == "1" else f"CASE WHEN true THEN {value} ELSE 0 END * ({weight})::HUGEINT"


def _cell_lists(rows: Relation, whole: AggregateCall, weights: Sequence[str]) -> list[str]:
    """The cells that count; and if there is doubt, those that may, their likely share, and unseen rows."""
    cell, (chance, only) = whole.arguments[0].name, _chance(rows, whole)
    chosen, weight = f"{only or 'true'} AND {chance} > 0", _weight(whole, weights)
    sure = f"list({cell}) FILTER (WHERE {chosen} AND {cell} >= 0 AND {chance} = 1)"
    if chance == "1" and not rows.trusting:
        return [sure]
    doubtful = f"FILTER (WHERE {chosen} AND {cell} >= 0 AND {chance} < 1)"
    unseen = f"sum({rows.many}::DOUBLE) FILTER (WHERE {chosen} AND ({cell} < 0 OR {rows.many} <> 1))"
    share = f"sum({chance} * {weight}) {doubtful} / sum({weight}) {doubtful}"
    return [sure, f"list({cell}) {doubtful}", f"coalesce({share}, 0)", f"coalesce({unseen}, 0)"]

"""Window functions and LIMIT, over rows whose places in an order may be uncertain."""

from collections.abc import Sequence

from sqlglot import exp

from sketchwood.workers.sql.aggregates import bounded
from sketchwood.workers.sql.calls import call_of, is_aggregate
from sketchwood.workers.sql.intervals import any_doubt, term_of
from sketchwood.workers.sql.relations import LIKELY, SHOWN, UNLIKELY, Relation, Term
from sketchwood.workers.sql.syntax import Node, column, function_name, mapped, names_in, substituted, text_of

_PICKS = ("lag", "lead", "first_value", "last_value", "nth_value")
_FEW_ROWS = 1000


def named(rows: Relation, node: Node) -> str:
    """A column with the expression's value."""
    term = term_of(rows, node)
    name = term.value if term.value in rows.columns else rows.put(term).value
    if not rows.context.estimated.isdisjoint(names_in(node)):
        rows.context.estimated.add(name)
    return name


def sort_keys(rows: Relation, order: Sequence[Node]) -> list[Node]:
    """The same order, by columns."""
    return [mapped(key, lambda node: column(named(rows, node))) for key in order]


def order_by(order: Sequence[Node], *more: str) -> str:
    return f"ORDER BY {', '.join([*map(text_of, order), *more])}" if order or more else ""


def window(rows: Relation, node: Node) -> str:
    rows.resolve(names_in(node))
    partition = [named(rows, each) for each in node.args.get("partition_by") or ()]
    if not rows.sampling or rows.sampling.copies.isdisjoint(partition):
        rows.end_sampling()
    order = sort_keys(rows, node.args["order"].expressions if node.args.get("order") else [])
    name, function, spec = rows.context.database.name(), node.this, node.args.get("spec")
    if rows.may_doubt or not rows.context.estimated.isdisjoint(names_in(node)):
        rows.context.estimated.add(name)
    by = f"PARTITION BY {', '.join([*partition, SHOWN if rows.in_doubt else '1'])}"
    over = f"OVER ({by} {order_by(order)} {text_of(spec) if spec else ''})"
    inputs = [rows.term(each) for each in [*names_in(function), *partition, *names_in(*order)]]
    if not (rows.in_doubt or rows.trusting) and all(term.is_exact for term in inputs):
        return rows.put(Term.exact(f"{text_of(function)} {over}"), name).value

    kind, whole = function_name(function), f"OVER (PARTITION BY {', '.join(partition) or 1})"
    is_ordered, has_frame = not rows.estimates.isdisjoint(names_in(*order)), spec and spec.text("kind") != ""
    unsteady = f"{rows.chance} < 1"
    if is_ordered or kind in ("row_number", "rank", "dense_rank"):
        first, last = _places(rows, partition, order, breaks_ties=kind not in ("rank", "dense_rank"))
        unsteady += f" OR {first} < {last}"
    is_steady = f"NOT bool_or({unsteady}) {whole}"
    loose = f"max({any_doubt([rows.term(each) for each in partition])}) OVER () > 0"
    floor = str(int(rows.trusting or (is_ordered and rows.context.by_chance)))
    value = f"{text_of(function)} {over}"
    if kind in ("row_number", "rank"):
        term = Term(value, first, last, f"CASE WHEN {first} = {last} THEN {floor} ELSE 1 END")
        term = term._replace(value=f"least(greatest({value}, {first}), {last})::BIGINT")
    elif kind == "dense_rank":
        term = Term(value, *(f"CASE WHEN {is_steady} THEN {value} ELSE {end} END" for end in (1, last)), "1")
    elif is_aggregate(function):
        over = over.replace(f"{SHOWN} ", "1 ", 1)
        term = bounded(rows, call_of(function), over=over)
        counts_rows = has_frame and spec.text("kind").upper() != "RANGE"
        counts_rows = counts_rows and not {spec.text("start"), spec.text("end")} <= {
            "UNBOUNDED",
            "CURRENT ROW",
            "",
        }
        loose += f" OR NOT ({is_steady})" if is_ordered or counts_rows else ""
    elif kind in _PICKS and rows.estimates.isdisjoint(names_in(*function.expressions[1:])):
        x, options = term_of(rows, function.expressions[0]), list(map(text_of, function.expressions[1:]))
        value, low, high = (f"{kind}({', '.join([part, *options])}) {over}" for part in x[:3])
        term = Term(value, low, high, f"coalesce({kind}({', '.join([x.doubt, *options[:1]])}) {over}, 0)")
        loose += f" OR NOT ({is_steady})"
    else:
        term = Term.exact(value)
        loose += f" OR NOT ({is_steady}) OR max({any_doubt(inputs[: len(names_in(function))])}) {whole} > 0"
    loose = rows.add(loose)
    low, high = (f"CASE WHEN NOT {loose} THEN {bound} END" for bound in term[1:3])
    doubt = f"CASE WHEN {loose} THEN 2 ELSE greatest({term.doubt}, {floor}) END"
    return rows.put(Term(term.value, low, high, doubt), name, settles=kind == "dense_rank").value


def with_windows(rows: Relation, node: Node, known: dict[Node, Node]) -> Node:
    def find(part: Node) -> Node | None:
        if isinstance(part, exp.Window) and part not in known:
            known[part] = column(window(rows, part))
        return known[part] if isinstance(part, exp.Window) else None

    return substituted(node, find)


def limit(rows: Relation, order: list[Node], count: int | None, offset: int, warns: bool) -> None:
    """`order` is by columns. With `warns`, it warns if the shown rows' order is not certain."""
    is_cut, loose = count is not None or offset > 0, [k for k in order if k.this.name in rows.estimates]
    if not loose and not (rows.in_doubt and is_cut):
        if is_cut:
            rows.reshape(rest=f"{order_by(order)} LIMIT {'ALL' if count is None else count} OFFSET {offset}")
        return
    end = 2**62 if count is None else offset + count
    if order and count is not None:
        _drop_hopeless(rows, order[0], end)
    first, last = _places(rows, [], order, breaks_ties=True)
    so_far = f"OVER ({order_by(order)} ROWS UNBOUNDED PRECEDING)"
    place = rows.add(f"count(*) FILTER (WHERE {rows.chance} > {UNLIKELY}) {so_far}")
    # A row that stands for unnamed items, and whose place nothing tells, must not pass for one far down.
    terms = [rows.term(key.this.name) for key in loose]
    is_blind = "".join(f"WHEN {term.doubt} > 0 THEN {term.value} IS NULL " for term in terms)
    is_blind = f"{rows.many} <> 1 AND CASE {is_blind} WHEN true THEN false END"
    is_shown = f"({place} > {offset} AND {place} <= {end}) OR ({is_blind})"
    rows.columns += first, last
    rows.trusting |= is_cut and bool(loose) and rows.context.by_chance
    is_sure = f"{first} > {offset} AND {last} <= {end}"
    chance = f"CASE WHEN {is_sure} THEN 1 WHEN {is_shown} THEN {LIKELY} ELSE {UNLIKELY} END"
    rows.reshape(
        rest=f"WHERE {first} <= {end} AND {last} > {offset}", chance=f"least({rows.chance}, {chance})"
    )
    rows.table()
    unsure = f"SELECT 1 FROM {rows.sql} WHERE {first} < {last} AND {rows.chance} > {UNLIKELY} LIMIT 1"
    if warns and loose and len(rows.context.database.run(unsure)):
        rows.context.warn("The order is not certain: the bounds of some rows, shown or not, overlap.")


def _drop_hopeless(rows: Relation, key: Node, end: int) -> None:
    """Leaves out the rows that enough others surely precede by the first key. Ranking is far slower."""
    if len(rows.table()) > max(_FEW_ROWS, end) and end and not key.args.get("nulls_first"):
        x, is_falling = rows.term(key.this.name), key.args.get("desc")
        best, worst = (x.high, x.low) if is_falling else (x.low, x.high)
        sure = f"SELECT {worst} FROM {rows.sql} WHERE {rows.chance} = 1 AND {x.doubt} < 2"
        bar = f"({sure} ORDER BY 1 {'DESC' if is_falling else ''} LIMIT 1 OFFSET {end - 1})"
        rows.reshape(rest=f"WHERE ({best} {'<' if is_falling else '>'} {bar}) IS NOT true")


def _places(
    rows: Relation, partition: Sequence[str], order: Sequence[Node], breaks_ties: bool
) -> tuple[str, str]:
    """Working columns with each row's earliest and latest place, from 1.

    Each row is sorted twice, with its best keys and with its worst. One row surely precedes another if its
    worst comes before the other's best, and possibly if its best comes before the other's worst.
    """
    number = rows.put(Term.exact(f"row_number() OVER ({order_by(order)})")).value
    rows.reshape().table()
    sorting = []
    for key in order:
        x, nulls = rows.term(key.this.name), -2 if key.args.get("nulls_first") else 2
        best, worst = (x.high, x.low) if key.args.get("desc") else (x.low, x.high)
        bound = f"CASE _side WHEN -1 THEN {best} ELSE {worst} END"
        is_null = f"({x.doubt} = 0 AND {x.value} IS NULL) OR ({x.doubt} = 2 AND _side * {nulls} > 0)"
        sorting.append(f"CASE WHEN {is_null} THEN {nulls} WHEN {bound} IS NULL THEN _side ELSE 0 END")
        sorting.append(f"CASE WHEN NOT ({is_null}) THEN {bound} END {'DESC' if key.args.get('desc') else ''}")
    sorting += [number, "_side"] if breaks_ties else []
    before = (
        f"OVER (PARTITION BY {', '.join(partition) or 1} ORDER BY {', '.join(sorting) or 1} "
        f"{'ROWS' if breaks_ties else 'GROUPS'} BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
    )
    surely = f"count(*) FILTER (WHERE _side = 1 AND {rows.chance} = 1) {before}"
    possibly = f"coalesce(sum({rows.many}::DOUBLE) FILTER (WHERE _side = -1) {before}, 0)"
    is_wide = (
        "true"
        if breaks_ties
        else " OR ".join(
            f"({t.doubt} = 2 OR {t.low} IS DISTINCT FROM {t.high} OR ({t.doubt} = 1 AND {t.low} IS NULL))"
            for t in map(rows.term, names_in(*order))
        )
        or "false"
    )
    first, last = rows.context.database.name(), rows.context.database.name()
    sorted_twice = (
        f"SELECT {number}, _side, {surely} AS _surely, {possibly} + 1 - ({is_wide})::INT AS _possibly"
    )
    rows.base = (
        f"(SELECT * FROM {rows.sql} JOIN "
        f"(SELECT {number}, 1 + min(_surely) AS {first}, max(_possibly) AS {last} FROM ({sorted_twice} "
        f"FROM {rows.sql}, (VALUES (-1), (1)) sides(_side)) GROUP BY 1) USING ({number}))"
    )
    return first, last

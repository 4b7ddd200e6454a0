"""Window functions over rows whose places in an order may be uncertain."""

from sqlglot import exp

from sketchwood.workers.sql.aggregates import bounded
from sketchwood.workers.sql.calls import call_of, is_aggregate
from sketchwood.workers.sql.intervals import any_doubt, term_of
from sketchwood.workers.sql.ordering import named, order_by, places, sort_keys
from sketchwood.workers.sql.relations import SHOWN, Relation, Term
from sketchwood.workers.sql.syntax import Node, column, function_name, names_in, substituted, text_of

_PICKS = ("lag", "lead", "first_value", "last_value", "nth_value")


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
        table, *ends = places(rows, partition, order, breaks_ties=kind not in ("rank", "dense_rank"))
        rows.columns += (first := rows.context.database.name()), (last := rows.context.database.name())
        rows.attach(table, dict(zip((first, last), ends, strict=True)))
        unsteady += f" OR {first} < {last}"
    is_steady = f"NOT bool_or({unsteady}) {whole}"
    loose = f"max({any_doubt([rows.term(each) for each in partition])}) OVER () > 0"
    floor = str(int(rows.trusting or (is_ordered and rows.context.by_chance)))
    value = f"{text_of(function)} {over}"
    if kind in ("row_number", "rank"):
        term = Term(value, first, last, f"CASE WHEN {first} = {last} THEN {floor} ELSE 1 END")
        term = term._replace(value=f"least(greatest({value}, {first}), {last})::BIGINT")
    elif kind == "dense_rank":
        low, high = (f"CASE WHEN {is_steady} THEN {value} ELSE {end} END" for end in (1, last))
        term = Term(value, low, high, "1")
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

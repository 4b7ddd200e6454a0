"""Carries bounds through a scalar expression. Where there is no rule for it, they are unknown."""

from collections.abc import Callable, Sequence

from sqlglot import exp

from sketchwood.workers.sql.relations import Relation, Term
from sketchwood.workers.sql.syntax import (
    COMPARISONS,
    Node,
    function_name,
    joined,
    mapped,
    names_in,
    text_of,
)

# For each argument, whether the result rises with it, falls with it, or needs it to be exact.
_SLOPES: dict[object, tuple[int, ...]] = {
    exp.Add: (1, 1),
    exp.Sub: (1, -1),
    exp.Neg: (-1,),
    exp.Bracket: (1, 0),
    **dict.fromkeys(("floor", "ceil", "ceiling", "sign", "sqrt", "cbrt", "exp", "ln", "log10", "log2"), (1,)),
    **dict.fromkeys(("log", "date", "year", "epoch", "epoch_ms", "epoch_us", "to_timestamp"), (1,)),
    **dict.fromkeys(("round", "trunc"), (1, 0)),
    **dict.fromkeys(("date_trunc", "time_bucket"), (0, 1, 0)),
    **dict.fromkeys(("date_diff", "date_sub"), (0, -1, 1)),
}
_ORDERED_TYPES = {*exp.DataType.NUMERIC_TYPES, *exp.DataType.TEMPORAL_TYPES} - {
    exp.DataType.Type[name] for name in ("BIT", "TIME", "TIMETZ")
}
_NULL, _MOST_CHOICES = Term.exact("NULL"), 16


def term_of(relation: Relation, node: Node) -> Term:
    """Adds the columns that it needs to the relation."""
    relation.resolve(names_in(node))
    return _Bounds(relation).of(node)


def strict_doubt(terms: Sequence[Term]) -> str:
    """Of a result that is NULL if one of these is."""
    nulls = " OR ".join(f"({term.doubt} = 0 AND {term.value} IS NULL)" for term in terms)
    return f"CASE WHEN {nulls} THEN 0 ELSE {any_doubt(terms)} END"


def any_doubt(terms: Sequence[Term]) -> str:
    return f"greatest({', '.join(['0', *(term.doubt for term in terms)])})"


def truth_between(relation: Relation, value: str, least: str, most: str, doubt: str) -> Term:
    """A truth from its bounds in Kleene's order, which is false, NULL, true."""
    least, most = relation.add(least), relation.add(most)
    doubt = (
        f"CASE WHEN {least} IS NULL OR {most} IS NULL THEN 2 WHEN {least} = {most} THEN 1 ELSE {doubt} END"
    )
    doubt = f"CASE WHEN {least} IS NULL AND {most} IS NULL THEN 0 ELSE {doubt} END"
    return Term(value, f"coalesce({least}, true)", f"coalesce({most}, false)", doubt)


class _Bounds:
    def __init__(self, relation: Relation) -> None:
        self._relation, self._put = relation, relation.put

    def of(self, node: Node) -> Term:
        if isinstance(node, exp.Column):
            return self._relation.term(node.name)
        name, operands = function_name(node), list(node.iter_expressions())
        if name in ("lower_bound", "upper_bound") and len(operands) == 1:
            return self._put(Term.exact(self.of(operands[0])[1 if name == "lower_bound" else 2]))
        if not any(map(self._is_uncertain, node.dfs())):
            return Term.exact(f"({text_of(node)})")
        if isinstance(node, exp.Between) and not node.args.get("symmetric"):
            ends = (exp.GTE, "low"), (exp.LTE, "high")
            return self.of(joined(exp.And, (to(this=node.this, expression=node.args[at]) for to, at in ends)))
        if isinstance(node, exp.In) and 0 < len(node.expressions) <= _MOST_CHOICES:
            return self.of(joined(exp.Or, (exp.EQ(this=node.this, expression=e) for e in node.expressions)))
        if isinstance(node, exp.Case):
            result = self.of(node.args["default"]) if node.args.get("default") else _NULL
            for branch in reversed(node.args["ifs"]):
                result = self._choose(self.of(branch.this), self.of(branch.args["true"]), result)
            return result
        if any(isinstance(each, exp.Lambda | exp.PropertyEQ | exp.Kwarg) for each in operands):
            doubt = any_doubt(list(map(self._relation.term, names_in(node))))
            return self._put(Term(text_of(node), doubt=f"2 * sign({doubt})"))
        terms = [self.of(each) for each in operands]

        def applied(parts: Sequence[str]) -> str:
            """Operands that are exact keep their form, since a literal's type depends on its place."""
            pairs = iter(zip(terms, parts, strict=True))

            def put_in(child: Node) -> Node:
                term, part = next(pairs)
                return child if term.value.startswith("(") else exp.Var(this=part)

            return text_of(mapped(node, put_in))

        value = applied([term.value for term in terms])
        if all(term.is_exact for term in terms):
            return self._put(Term.exact(value))
        found = self._rule(node, terms, value, applied) or Term(value)
        return self._put(
            found._replace(doubt=f"CASE {any_doubt(terms)} WHEN 0 THEN 0 ELSE {found.doubt} END")
        )

    def _is_uncertain(self, node: Node) -> bool:
        is_estimate = type(node) is exp.Column and node.name in self._relation.estimates
        return is_estimate or function_name(node) in ("lower_bound", "upper_bound")

    def _rule(
        self, node: Node, terms: list[Term], value: str, applied: Callable[[Sequence[str]], str]
    ) -> Term | None:
        kind, first, last, doubt = function_name(node) or type(node), terms[0], terms[-1], strict_doubt(terms)
        if isinstance(node, exp.Cast) and node.to.this in _ORDERED_TYPES:
            ends = (f"TRY({applied([end, ''])})" for end in first[1:3])
            low, high = (f"CASE WHEN typeof({first.value}) <> 'VARCHAR' THEN {end} END" for end in ends)
            return Term(value, low, high, "2" if type(node) is exp.TryCast else first.doubt)
        slopes = _SLOPES.get(kind, ())
        if len(terms) <= len(slopes) and all(s or t.is_exact for s, t in zip(slopes, terms, strict=False)):
            pairs = list(zip(slopes, terms, strict=False))
            low, high = (
                f"TRY({applied([t.low if s == up else t.high for s, t in pairs])})" for up in (1, -1)
            )
            return Term(value, low, high, "2" if kind is exp.Bracket else doubt)
        match node:
            case _ if isinstance(node, COMPARISONS):
                return _compared(type(node), first, last, value)
            case exp.And() | exp.Or():
                least, most = (applied([self._kleene(term, side) for term in terms]) for side in (1, 2))
                unsure = " OR ".join(f"{term.doubt} = 2 OR {term.value} IS NULL" for term in terms)
                return truth_between(self._relation, value, least, most, f"1 + ({unsure})::INT")
            case exp.Not():
                return Term(value, f"NOT {first.high}", f"NOT {first.low}", first.doubt)
            case exp.Is() if not node.args.get("negate"):
                return _null_test(first) if last.value == "(NULL)" else _truth_test(first, last, value)
            case exp.Mul() | exp.Div():
                return _product(first, last, "*" if kind is exp.Mul else "/")._replace(value=value)
            case exp.AtTimeZone() if last.is_exact:  # clocks are put back, so the ends may not be extreme
                start, end = (applied([bound, last.value]) for bound in first[1:3])
                span = f"to_microseconds(epoch_us({first.high}) - epoch_us({first.low}))"
                low, high = f"least({start}, {end} - {span})", f"greatest({end}, {start} + {span})"
                return Term(value, low, high, doubt)
        return self._of_function(kind, terms, value)

    def _of_function(self, name: object, terms: list[Term], value: str) -> Term | None:
        first, last = terms[0], terms[-1]
        match name:
            case "abs":
                most = f"greatest(-{first.low}, {first.high}) + 0 * {first.low} * {first.high}"
                return Term(value, f"greatest({first.low}, -{first.high}, 0)", f"TRY({most})", first.doubt)
            case "nullif":
                return self._choose(
                    self._put(_compared(exp.EQ, first, last, f"{first[0]} = {last[0]}")), _NULL, first
                )
            case "coalesce":
                for term in reversed(terms[:-1]):
                    present = term if term.is_exact else term._replace(doubt=f"least({term.doubt}, 1)")
                    last = self._choose(self._put(_null_test(term)), last, present)
                return last
            case "greatest" | "least":
                sure, open_side = (1, 2) if name == "greatest" else (2, 1)
                ends = [f"CASE WHEN {t.doubt} < 2 THEN {t[sure]} END" for t in terms]
                bounds = {sure: f"{name}({', '.join(ends)})", open_side: _hull(name, terms, open_side)}
                return Term(value, bounds[1], bounds[2], any_doubt(terms))
        return None

    def _choose(self, test: Term, then: Term, otherwise: Term) -> Term:
        if test.is_exact:
            holds, fails = test.value, "true"
        else:
            holds, fails = f"{test.doubt} < 2 AND {test.low}", f"{test.doubt} = 0 OR NOT {test.high}"
        may_be_null = " OR ".join(f"{t.doubt} = 2 OR {t.value} IS NULL" for t in (then, otherwise))
        hull = _hull("least", (then, otherwise), 1), _hull("greatest", (then, otherwise), 2)
        low, high, doubt = (
            f"CASE WHEN {holds} THEN {then[at]} WHEN {fails} THEN {otherwise[at]} ELSE {either} END"
            for at, either in enumerate((*hull, f"1 + ({may_be_null})::INT"), 1)
        )
        value = f"CASE WHEN {test.value} THEN {then.value} ELSE {otherwise.value} END"
        if self._relation.context.by_chance:
            doubt = f"greatest({doubt}, least({test.doubt}, 1) * (1 + ({value} IS NULL)::INT))"
        return self._put(Term(value, low, high, doubt))

    @staticmethod
    def _kleene(term: Term, side: int) -> str:
        bound, connector = f"coalesce({term[side]}, {side == 2})", "OR" if side == 2 else "AND"
        or_null = f"{bound} {connector} NULL"
        return f"(CASE {term.doubt} WHEN 0 THEN {term.value} WHEN 1 THEN {bound} ELSE {or_null} END)"


def _hull(extreme: str, terms: Sequence[Term], side: int) -> str:
    """DuckDB's `least` and `greatest` skip NULL, which is right for a value but not for a missing bound."""
    is_open = " OR ".join(f"({term.doubt} > 0 AND {term[side]} IS NULL)" for term in terms)
    ends = [f"CASE WHEN true THEN {terms[0][side]} ELSE {terms[-1][side]} END", *(t[side] for t in terms[1:])]
    return f"CASE WHEN NOT ({is_open}) THEN {extreme}({', '.join(ends)}) END"


def _compared(kind: type, left: Term, right: Term, value: str) -> Term:
    if kind in (exp.GT, exp.GTE):
        left, right = right, left
    if kind in (exp.EQ, exp.NEQ):
        surely = f"{left.low} >= {right.high} AND {left.high} <= {right.low}"
        possibly = f"{left.low} <= {right.high} AND {left.high} >= {right.low}"
        surely, possibly = (surely, possibly) if kind is exp.EQ else (f"NOT ({possibly})", f"NOT ({surely})")
    else:
        below = "<" if kind in (exp.LT, exp.GT) else "<="
        surely, possibly = f"{left.high} {below} {right.low}", f"{left.low} {below} {right.high}"
    return Term(
        value, f"coalesce({surely}, false)", f"coalesce({possibly}, true)", strict_doubt([left, right])
    )


def _null_test(term: Term) -> Term:
    null = f"{term.value} IS NULL"
    surely = f"{term.doubt} = 0 AND {null}"
    return Term(null, surely, f"{surely} OR {term.doubt} = 2", f"least({term.doubt}, 1)")


def _truth_test(term: Term, truth: Term, value: str) -> Term:
    _, surely, possibly, _ = _compared(exp.EQ, term, truth, value)
    return Term(value, f"{surely} AND {term.doubt} < 2", possibly, "1")


def _product(left: Term, right: Term, operator: str) -> Term:
    """In doubles, where a missing bound is infinite. 0 times infinity is then left out as NaN."""
    (a, b), (c, d) = (
        [f"coalesce(TRY_CAST({t.low} AS DOUBLE), '-inf')", f"coalesce(TRY_CAST({t.high} AS DOUBLE), 'inf')"]
        for t in (left, right)
    )
    corners = [f"{x} {operator} {y}" for x in (a, b) for y in (c, d)]
    low, high = f"least({', '.join(corners)})", f"-least({', '.join(f'-{corner}' for corner in corners)})"
    if operator == "/":
        low, high = (f"CASE WHEN {c} > 0 OR {d} < 0 THEN {end} END" for end in (low, high))
    return Term("", low, high, strict_doubt([left, right]))

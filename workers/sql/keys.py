"""Finds the columns that a query only matches, groups by and counts, so that hashes of them will do."""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.stream import Stream
from sketchwood.workers.sql.syntax import Node, function_name, is_null
from sketchwood.workers.sql.tree import EXISTS, IN, SCALAR, BoundSelect, FromItem, UnionAll, types_of

_SETTINGS = ("distinct", "per", "first_last")


class KeyFinder:
    """Columns that hold the same values form a class, which is hashed as a whole or not at all."""

    def __init__(self, root: BoundSelect, subqueries: Sequence[BoundSelect]) -> None:
        self._subqueries, self._seen = subqueries, set[BoundSelect]()
        self._classes: dict[str, set[str]] = {}
        self._shown, self._matched, self._grouped = set(root.outputs), set[str](), set[str]()
        self._fields: dict[str, tuple[FromItem, Stream, str]] = {}
        self._select(root)

    def choices(self) -> Iterator[set[str]]:
        """The sets of columns to try hashing, the most promising first."""
        found = {
            id(each): each
            for name in self._fields
            if (each := self._class(name)) & (self._matched | self._grouped)
        }
        hidden = [each for each in found.values() if not each & self._shown]
        hidden.sort(key=lambda each: (not self._all_in(each, *_SETTINGS), not each & self._matched))
        yield (first := self._one_for_each_stream([each for each in hidden if not self._all_in(each, "by")]))
        if (everything := self._one_for_each_stream(hidden)) != first:
            yield everything
        if first:
            yield set()

    def _all_in(self, names: set[str], *settings: str) -> bool:
        fields = [self._fields[name][1:] for name in names & self._fields.keys()]
        return all(any(f in r.listed(s) for r in stream.rollups for s in settings) for stream, f in fields)

    def _one_for_each_stream(self, classes: list[set[str]]) -> set[str]:
        hashed, taken = set[str](), set[FromItem]()
        for names in classes:
            fields = [self._fields[name] for name in sorted(names & self._fields.keys())]
            if len(items := {item for item, _, _ in fields}) == len(fields) and not items & taken:
                if len(kinds := sorted({stream.fields[field] for _, stream, field in fields})) > 1:
                    raise SketchwoodError(
                        f"cannot match {kinds[0]} keys with {kinds[1]} keys. Give both fields one type."
                    )
                hashed, taken = hashed | names, taken | items
        return hashed

    def _class(self, name: str) -> set[str]:
        return self._classes.setdefault(name, {name})

    def _link(self, *names: str) -> None:
        self._classes.update(dict.fromkeys(both := set[str]().union(*map(self._class, names)), both))

    def _select(self, select: BoundSelect) -> None:
        if select in self._seen:
            return
        self._seen.add(select)
        for item in select.items:
            if isinstance(table := item.table, Stream):
                time, *fields = zip(item.columns, types_of(table), strict=True)
                self._shown.add(time[0])
                self._fields |= {name: (item, table, field) for name, field in fields}
            elif isinstance(table, BoundSelect | UnionAll):
                for part in table.parts if isinstance(table, UnionAll) else [table]:
                    self._select(part)
                    for pair in zip(item.columns, part.columns, strict=True):
                        self._link(*pair)
            else:
                self._shown.update(item.columns)
            for condition in (*item.on, *item.filters):
                self._use(condition)
        for name, output in (*select.outputs.items(), *select.parameters.items()):
            self._link(name, self._identity(output))
        self._grouped.update(map(self._identity, select.keys))
        for node in (*select.where, *select.having, *select.qualify, *select.order):
            self._use(node)
        if select.limit is not None or (select.streams and not (select.groupings or select.parameters)):
            self._shown.update(select.outputs)

    def _identity(self, node: Node) -> str:
        """A member of the class that the node's values belong to."""
        if isinstance(node, exp.Column):
            return str(node.name)
        self._link(name := str(id(node)))
        if function_name(node) == "coalesce" or isinstance(node, exp.Case):
            branches = node.args.get("ifs") or []
            results = [*node.expressions, *(each.args["true"] for each in branches), node.args.get("default")]
            self._link(name, *(self._identity(r) for r in results if r and not isinstance(r, exp.Null)))
            for branch in branches:
                self._use(branch.this)
        else:
            self._shown.add(name)
            self._use(node)
        return name

    def _use(self, node: Node) -> None:
        name, children = function_name(node), list(node.iter_expressions())
        if name in (IN, EXISTS, SCALAR):
            self._select(select := self._subqueries[int(children[0].name)])
            if name == IN:
                self._link(select.columns[0], self._identity(children[1]))
            (self._shown if name == SCALAR else self._matched).update(select.outputs)
        elif isinstance(node, exp.EQ | exp.NullSafeEQ):
            self._link(*(sides := list(map(self._identity, children))))
            self._matched.update(sides)
        elif name in ("count", "approx_count_distinct", "theta_sketch") or node == is_null(
            node.args.get("this")
        ):
            for child in children[:1]:
                list(map(self._identity, child.expressions if isinstance(child, exp.Distinct) else [child]))
        elif isinstance(node, exp.Column):
            self._shown.add(node.name)
        else:
            partition = node.args.get("partition_by") or []
            for child in children:
                self._identity(child) if any(child is each for each in partition) else self._use(child)

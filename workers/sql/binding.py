"""Binds a query: its WITH, its FROM and its set operations. Shorthands are written out."""

from collections.abc import Callable

from sqlglot import exp

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.stream import Stream
from sketchwood.workers.sql.calls import aggregates_in
from sketchwood.workers.sql.context import Context
from sketchwood.workers.sql.relations import Relation
from sketchwood.workers.sql.scopes import ClauseBinder, NameScope, Tables, UnknownFormError, VisibleColumn
from sketchwood.workers.sql.syntax import (
    Node,
    call,
    case,
    column,
    conjuncts,
    has_only,
    mapped,
    substituted,
    text_of,
    unsupported,
)
from sketchwood.workers.sql.terms import typed_field
from sketchwood.workers.sql.tree import (
    BoundSelect,
    FromItem,
    UnionAll,
    is_strict,
    stream_named,
    types_of,
)
from sketchwood.workers.sql.unions import as_set, group_each_branch, is_raw

_CLAUSES = ("expressions", "from_", "joins", "where", "group", "having", "qualify", "windows", "distinct")
_ENDINGS = ("order", "limit", "offset")


class Binder(ClauseBinder):
    def __init__(self, context: Context, run: Callable[[BoundSelect], Relation]) -> None:
        super().__init__(context)
        self._run = run

    def query(self, node: Node, tables: Tables, outer: NameScope | None = None) -> BoundSelect:
        if written := node.args.get("with_"):
            for each in written.expressions:
                tables = {**tables, each.alias.lower(): self._common_table(each, written, tables)}
            node = type(node)(**{name: part for name, part in node.args.items() if name != "with_"})
        try:
            if isinstance(node, exp.Select):
                return self._select(node, tables, outer)
            if isinstance(node, exp.SetOperation) and has_only(
                node, "this", "expression", "distinct", *_ENDINGS
            ):
                return self._ended(self._combined(node, tables), node, tables)
            if isinstance(node, exp.Subquery) and has_only(node, "this", "alias"):
                return self.query(node.this, tables, outer)
            raise UnknownFormError(node)
        except UnknownFormError as error:
            if outer:
                raise
            return self._as_written(node, tables, error.args[0])

    def _common_table(self, node: Node, written: Node, tables: Tables) -> Callable[[], BoundSelect]:
        name, bound = node.alias.lower(), list[BoundSelect]()

        def bind() -> BoundSelect:
            """One of raw rows is merged into each SELECT that reads it. Any other is run once."""
            if written.args.get("recursive") and any(
                t.name.lower() == name for t in node.this.find_all(exp.Table)
            ):
                whole = exp.select("*").from_(exp.Table(this=node.args["alias"].this))
                whole.set("with_", exp.With(expressions=[node], recursive=True))
                return self._as_written(whole, tables, "WITH RECURSIVE")
            select = bound[0] if bound else self.query(node.this, tables)
            select.names[: len(node.alias_column_names)] = node.alias_column_names
            bound.extend([] if is_raw(select) else [select])
            return select

        return bind

    def _as_written(self, node: Node, tables: Tables, form: Node | str) -> BoundSelect:
        own = {each.alias.lower() for each in node.find_all(exp.CTE)}
        what = form if isinstance(form, str) else form.key.upper()

        def is_stream(part: Node) -> bool:
            return (
                isinstance(part, exp.Table)
                and isinstance(part.this, exp.Identifier)
                and part.name.lower() not in {*own, *tables}
            )

        def exact(select: BoundSelect) -> Node:
            rows = self._run(select)
            if rows.estimates or rows.in_doubt or rows.trusting or rows.sampling:
                raise SketchwoodError(
                    f"this form of {what} is supported only on exact values, and it reads estimates."
                )
            named = (
                f"{old} AS {text_of(exp.to_identifier(new, True))}"
                for old, new in zip(select.columns, select.names, strict=True)
            )
            return exp.Var(this=f"SELECT {', '.join(named)} FROM {rows.sql}")

        def find(part: Node) -> Node | None:
            sources = [
                each.this for each in (part.args.get("from_"), *(part.args.get("joins") or ())) if each
            ]
            if part is not node and isinstance(part, exp.Select) and any(map(is_stream, sources)):
                return exact(self.query(part, tables))
            if is_stream(part):
                stream_named(self._context.pipeline, part)
                raise SketchwoodError(
                    f"this form of {what} is not supported on a stream. Aggregate the stream in a subquery."
                )
            if isinstance(part, exp.Table) and part.name.lower() in set(tables) - own:
                rest = {
                    name: mapped(part, lambda n: substituted(n, find)).args.get(name)
                    for name in ("pivots", "joins", "sample")
                }
                alias = part.args.get("alias") or exp.TableAlias(this=part.this)
                return exp.Subquery(this=exact(tables[part.name.lower()]()), alias=alias, **rest)
            return None

        sql = text_of(substituted(node, find))
        table = self._context.database.run(
            sql if isinstance(node, exp.Query | exp.Pivot) else f"SELECT * FROM {sql}"
        )
        columns = list(map(self._name, table.column_names))
        return self._reading(Relation.of(self._context, table.rename_columns(columns)), table.column_names)

    def _reading(self, table: BoundSelect | UnionAll | Relation, names: list[str]) -> BoundSelect:
        """SELECT * FROM it."""
        item = FromItem(table, [self._name() for _ in table.columns], self._name())
        outputs = {self._name(name): column(old) for name, old in zip(names, item.columns, strict=False)}
        return BoundSelect([item], outputs=outputs, names=list(names))

    def _combined(self, node: Node, tables: Tables) -> BoundSelect:
        """INTERSECT and EXCEPT are a GROUP BY over both sides, with each row marked by its side."""
        parts, is_union = (
            [self.query(side, tables) for side in (node.this, node.expression)],
            type(node) is exp.Union,
        )
        names, is_set = parts[0].names, node.args.get("distinct")
        if len(names) != len(parts[1].names):
            raise SketchwoodError(f"the sides of {node.key.upper()} differ in their number of columns.")
        if not (is_union or is_set):
            raise UnknownFormError(f"{node.key.upper()} ALL")
        for side, part in enumerate(parts if is_set else ()):
            parts[side] = part = self._reading(as_set(part, self._name), names)
            part.outputs[self._name()] = exp.Literal.number(side)
        holders = [] if is_union else [0] if type(node) is exp.Except else [0, 1]
        select = self._reading(UnionAll(parts, [self._name() for _ in parts[0].outputs], holders), names)
        if is_set:
            select.group_by(list(select.outputs.values()))
            is_right = exp.EQ(this=column(select.items[0].columns[-1]), expression=exp.Literal.number(1))
            has_left, has_right = call("bool_or", exp.Not(this=is_right)), call("bool_or", is_right)
            select.having = (
                [] if is_union else [has_left, has_right if holders[-1] else exp.Not(this=has_right)]
            )
        return select

    def _ended(self, select: BoundSelect, node: Node, tables: Tables) -> BoundSelect:
        scope = NameScope(select, tables, None)
        scope.aliases = dict(zip(map(str.lower, select.names), select.outputs.values(), strict=True))
        self._end(node, scope)
        return select

    def _select(self, node: Node, tables: Tables, outer: NameScope | None) -> BoundSelect:
        parts, scope = node.args, NameScope(select := BoundSelect([]), tables, outer)
        if not has_only(node, *_CLAUSES, *_ENDINGS, "sample") or node.find(exp.Columns):
            raise UnknownFormError(node)
        joins = parts.get("joins") or []
        for each in [parts["from_"], *joins] if parts.get("from_") else ():
            self._join(each, scope, any(join.side in ("RIGHT", "FULL") for join in joins))
        scope.windows = {each.name.lower(): each for each in parts.get("windows") or ()}
        for written in node.expressions:
            for name, output in self._outputs(written, scope):
                select.outputs[self._name(name)] = output
                select.names.append(name)
                scope.aliases.setdefault(name.lower(), output)
        if not select.names:
            raise SketchwoodError("SELECT needs at least one column.")
        if parts.get("group"):
            self._group(parts["group"], scope)
        for clause in ("where", "having", "qualify"):
            if parts.get(clause):
                getattr(select, clause).extend(
                    conjuncts(self._bind(parts[clause].this, scope, clause != "where"))
                )
        if misplaced := [found for each in (*select.where, *select.keys) for found in aggregates_in(each)]:
            raise unsupported(
                misplaced[0], "An aggregate belongs in SELECT or HAVING, not in WHERE or GROUP BY."
            )
        self._end(node, scope)
        if not select.groupings and (select.having or any(map(aggregates_in, select.after_grouping))):
            select.group_by([])
        if sample := parts.get("sample"):
            if not (
                select.streams and select.is_plain and not select.where and has_only(sample, "size", "method")
            ):
                raise UnknownFormError("USING SAMPLE")
            select.limit = self._count(sample.args["size"], scope)
        select = self._distinct(parts["distinct"], scope) if parts.get("distinct") else select
        if select.groupings:
            group_each_branch(select, self._name)
        return select

    def _distinct(self, node: Node, scope: NameScope) -> BoundSelect:
        select = scope.select
        if node.args.get("on"):
            by = [self._sort_key(each, scope) for each in node.args["on"].expressions]
            order = exp.Order(expressions=select.order) if select.order else None
            if select.qualify:
                raise UnknownFormError("DISTINCT ON")
            first = exp.Window(this=call("row_number"), partition_by=by, order=order)
            select.qualify.append(exp.EQ(this=first, expression=exp.Literal.number(1)))
            return select
        ending, (select.order, select.limit, select.offset) = (
            (select.order, select.limit, select.offset),
            ([], None, 0),
        )
        result = select if select.is_plain else self._reading(select, select.names)
        outputs = dict(zip(select.outputs.values(), result.outputs.values(), strict=True))
        result.group_by(list(outputs.values()))
        result.order, result.limit, result.offset = (
            [substituted(k, outputs.get) for k in ending[0]],
            *ending[1:],
        )
        if result is not select and select.parameters:
            raise UnknownFormError(node)
        return result

    def _join(self, join: Node, scope: NameScope, has_right_join: bool) -> None:
        node, select, method = join.this, scope.select, join.text("method").upper()
        side = (
            join.text("kind").lower()
            if join.text("kind").upper() in ("SEMI", "ANTI")
            else join.text("side").lower() or "inner"
        )
        if method not in ("", "NATURAL") or not has_only(
            node, "this", "db", "catalog", "alias", "expressions"
        ):
            raise UnknownFormError(
                method or next((name.upper() for name in ("sample", "pivots") if node.args.get(name)), node)
            )
        table: BoundSelect | Stream
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            is_common = node.name.lower() in scope.tables and not node.db
            table = (
                scope.tables[node.name.lower()]() if is_common else stream_named(self._context.pipeline, node)
            )
        elif isinstance(node, exp.Subquery) and not isinstance(node.this, exp.Table):
            table = self.query(node.this, scope.tables)
        elif isinstance(node, exp.Lateral | exp.Subquery) or any(
            type(n) is exp.Column for n in node.dfs(prune=lambda n: isinstance(n, exp.Query))
        ):
            raise UnknownFormError(node)
        else:
            table = self._as_written(node, scope.tables, "FROM")
        names = list(types_of(table)) if isinstance(table, Stream) else list(table.names)
        item, is_nullable = (
            FromItem(table, list(map(self._name, names)), self._name(), side),
            side in ("left", "full") or has_right_join,
        )
        nodes, conditions = list(map(column, item.columns)), item.on
        if isinstance(table, Stream):
            nodes = [typed_field(table, *pair) for pair in zip(names, nodes, strict=True)]
        names[: len(node.alias_column_names)] = node.alias_column_names
        if not isinstance(table, BoundSelect) or not (table.streams and table.is_plain):
            select.items.append(item)
        elif len(table.items) == 1:  # raw rows, so the outer SELECT reads the stream itself
            select.items.append(item := table.items[0])
            item.side, item.filters, conditions = side, [*item.filters, *table.where], item.on
            marked = [(column(item.marker), each) for each in table.outputs.values()]
            nodes = [case([pair]) if is_nullable and not is_strict(pair[1]) else pair[1] for pair in marked]
        elif (
            side == "inner"
            and not has_right_join
            and not any(i.side in ("right", "full") for i in table.items)
        ):
            select.items += table.items
            select.where += table.where
            nodes, conditions = list(table.outputs.values()), select.where
        else:
            select.items.append(item)
        alias, before = node.alias_or_name.lower() or self._name(), scope.visible
        new = [VisibleColumn(alias, name, each) for name, each in zip(names, nodes, strict=False)]
        shared = [name for name in names if method and scope.find([name])]
        for name in shared or [each.name for each in join.args.get("using") or ()]:
            left, right = (NameScope(select, {}, None, each).find([name]) for each in (before, new))
            if left is None or right is None:
                raise SketchwoodError(f'USING: "{name}" is not a column of both sides.')
            conditions.append(exp.EQ(this=left, expression=right))
            merged = {"right": right, "full": call("coalesce", left, right)}.get(side, left)
            at = next(at for at, each in enumerate(before) if each.node is left)
            before, new = (
                [v._replace(is_merged=True) if v.name.lower() == name.lower() else v for v in each]
                for each in (before, new)
            )
            before.insert(at, VisibleColumn("", before[at].name, merged))
        scope.visible = before + new
        if join.args.get("on"):
            conditions += conjuncts(self._bind(join.args["on"], scope))
        scope.visible = before if side in ("semi", "anti") else scope.visible

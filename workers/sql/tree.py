"""A query whose names are resolved. Each column has a name of its own throughout the statement."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from sqlglot import exp

from sketchwood.schemas.errors import SketchwoodError, unknown
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.schemas.stream import Stream
from sketchwood.workers.sql.calls import AggregateCall, aggregates_in
from sketchwood.workers.sql.relations import Relation
from sketchwood.workers.sql.syntax import Node, function_name, names_in

# A subquery in an expression is a call of one of these. Its first argument is the subquery's number. The
# others are what IN looks for, or the values that a correlated subquery takes from outside.
IN, EXISTS, SCALAR = "__in", "__exists", "__scalar"


@dataclass(eq=False)
class FromItem:
    table: "Stream | BoundSelect | UnionAll | Relation"
    columns: list[str]
    marker: str  # a column that is true, and so NULL only where an outer join found no row
    side: str = "inner"
    on: list[Node] = field(default_factory=list)
    filters: list[Node] = field(default_factory=list)  # which apply before any join


@dataclass(eq=False)
class UnionAll:
    parts: list["BoundSelect"]
    columns: list[str]
    holders: list[int]  # the parts that have all the rows that INTERSECT or EXCEPT will keep


@dataclass(eq=False)
class BoundSelect:
    items: list[FromItem]
    where: list[Node] = field(default_factory=list)
    outputs: dict[str, Node] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)  # of the outputs, as users see them
    keys: list[Node] = field(default_factory=list)
    groupings: list[tuple[int, ...]] = field(default_factory=list)  # positions in `keys`; none if not grouped
    having: list[Node] = field(default_factory=list)
    qualify: list[Node] = field(default_factory=list)
    order: list[Node] = field(default_factory=list)
    limit: int | None = None
    offset: int = 0
    parameters: dict[str, Node] = field(default_factory=dict)  # columns, with their values in the outer query
    has_star: bool = False

    @property
    def columns(self) -> list[str]:
        return list(self.outputs)

    @property
    def after_grouping(self) -> list[Node]:
        return [*self.outputs.values(), *self.having, *self.qualify, *self.order]

    @property
    def nodes(self) -> Iterator[Node]:
        conditions = (each for item in self.items for each in (*item.on, *item.filters))
        return iter((*conditions, *self.where, *self.keys, *self.after_grouping))

    @property
    def streams(self) -> list[FromItem]:
        return [item for item in self.items if isinstance(item.table, Stream)]

    @property
    def is_plain(self) -> bool:
        """Whether it only joins, filters and projects."""
        has_window = any(node.find(exp.Window) for node in self.after_grouping)
        return not (self.groupings or self.limit is not None or self.offset or has_window)

    def aggregated(self) -> list[bool]:
        """For each output, whether it comes from an aggregate. One that is grouped by again does not."""
        inner = {
            name
            for item in self.items
            for part in (item.table.parts if isinstance(item.table, UnionAll) else [item.table])
            if isinstance(part, BoundSelect) and not self.groupings
            for name, is_aggregated in zip(item.columns, part.aggregated(), strict=True)
            if is_aggregated
        }
        return [
            bool(
                aggregates_in(node)
                or node.find(exp.Window)
                or has_subquery(node)
                or inner & {*names_in(node)}
            )
            for node in self.outputs.values()
        ]

    def group_by(self, keys: list[Node]) -> None:
        self.keys = list(dict.fromkeys(keys))
        self.groupings = [tuple(range(len(self.keys)))]


@dataclass
class Aggregation:
    """The part of a SELECT that reads rows and groups them."""

    items: list[FromItem]
    where: list[Node]
    keys: dict[str, Node]
    calls: dict[str, AggregateCall]

    def is_nullable(self, item: FromItem) -> bool:
        later = self.items[self.items.index(item) + 1 :]
        return item.side in ("left", "full") or any(each.side in ("right", "full") for each in later)

    def changed(self, change: Callable[[Node], Node]) -> "Aggregation":
        """In all but the items' own filters and the calls."""
        items = [replace(item, on=list(map(change, item.on))) for item in self.items]
        keys = {name: change(key) for name, key in self.keys.items()}
        return Aggregation(items, list(map(change, self.where)), keys, dict(self.calls))


def stream_named(pipeline: Pipeline, table: Node) -> Stream:
    name, streams = ".".join(part.name for part in table.parts), pipeline.streams
    matches = [name] if name in streams else [each for each in streams if each.lower() == name.lower()]
    if len(matches) != 1:
        raise SketchwoodError(unknown("stream", name, streams))
    return streams[matches[0]]


def types_of(stream: Stream) -> Mapping[str, str]:
    return {stream.time_column: "time"} | {f: t for f, t in stream.fields.items() if f != stream.time_column}


def has_subquery(node: Node) -> bool:
    return any(function_name(part) in (IN, EXISTS, SCALAR) for part in node.dfs())


def is_strict(node: Node) -> bool:
    """Whether it is surely NULL if its columns are."""
    kinds = exp.Cast | exp.Add | exp.Sub | exp.Mul | exp.Div | exp.AtTimeZone
    passes_null = isinstance(node, kinds) or function_name(node) in ("date_trunc", "time_bucket")
    return isinstance(node, exp.Column) or (passes_null and any(map(is_strict, node.iter_expressions())))

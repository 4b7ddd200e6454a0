"""The work that every Python peer does: msgspec, DataSketches and River's Hoeffding tree."""

import pickle
import sys
import time
from operator import attrgetter

import datasketches
import msgspec


class Orders(msgspec.Struct):
    """A peer's one argument. It is not a `Job`, which would make peers import Sketchwood."""

    broker: str
    topic: str
    name: str  # of the group, and part of the name of every topic that the peer creates
    folder: str
    events: int
    partitions: int
    format: str
    fields: dict[str, str]
    features: list[str]  # none: no model
    sketches: bool
    is_live: bool  # or else all the events are a backlog
    theta_lg_k: int = 13  # the sizes nearest to Sketchwood's default errors
    kll_k: int = 925
    frequent_lg_k: int = 11
    save_every_s: float = 2.0  # Sketchwood's pace, as are the next two
    work_for_each_saving_second: int = 20
    save_tree_every_s: float = 30.0
    largest_record: int = 64 * 2**20  # a tree is stored whole, and outgrows Kafka's default

    def interval_after(self, checkpoint_s):
        patience = 0 if self.is_live else min(checkpoint_s * self.work_for_each_saving_second, 30)
        return max(self.save_every_s, patience)


def read_orders():
    return msgspec.json.decode(sys.argv[1], type=Orders)


class Tally:
    """One partition's sketches and tree, in memory."""

    def __init__(self, orders):
        self.orders = orders
        fields = [(name, float if kind == "number" else str) for name, kind in orders.fields.items()]
        event = msgspec.defstruct("Event", [("ts", int), *fields], gc=False)
        self.decode = getattr(msgspec, orders.format).Decoder(event).decode
        self.sketches, self.features = orders.sketches, orders.features
        self.cells, self.changed, self.restored_users = {}, {}, {}
        self.seen = self.right = 0
        self.tree, self.tree_due = None, time.monotonic() + orders.save_tree_every_s
        if self.features:
            from river.tree import HoeffdingTreeClassifier

            texts = [name for name in self.features if orders.fields[name] == "text"]
            self.tree = HoeffdingTreeClassifier(nominal_attributes=texts or None)
            self.values_of = attrgetter(*self.features)

    def add(self, record):
        event = self.decode(record)
        self.seen += 1
        if self.sketches:
            key = event.ts // 60_000, event.site
            users, amounts, items = self.changed.get(key) or self._open(key)
            users.update(event.user)
            amounts.update(event.amount)
            items.update(event.item)
        if (tree := self.tree) is not None:
            row = dict(zip(self.features, self.values_of(event)))  # noqa: B905 - the check would slow the peer
            self.right += tree.predict_one(row) == event.label
            tree.learn_one(row, event.label)

    def save(self, put):
        """Calls `put(text, bytes)` for what has changed since the last time."""
        for key, (users, amounts, items) in self.changed.items():
            if key in self.restored_users:  # a restored Theta sketch is read-only
                union = datasketches.theta_union(self.orders.theta_lg_k)
                union.update(self.restored_users[key])
                union.update(users)
                compact = union.get_result(ordered=False)
            else:
                compact = users.compact(ordered=False)
            put(str(key), pickle.dumps((compact.serialize(), amounts.serialize(), items.serialize())))
        self.changed.clear()
        put("head", pickle.dumps((self.seen, self.right, list(self.cells))))
        if self.seen >= self.orders.events // self.orders.partitions or time.monotonic() >= self.tree_due:
            put("tree", pickle.dumps(self.tree))
            self.tree_due = time.monotonic() + self.orders.save_tree_every_s

    def restore(self, get):
        if tree := get("tree"):
            self.tree = pickle.loads(tree)
        if head := get("head"):
            self.seen, self.right, keys = pickle.loads(head)
            for key in keys:
                users, amounts, items = pickle.loads(get(str(key)))
                self.restored_users[key] = datasketches.compact_theta_sketch.deserialize(users)
                self.cells[key] = (
                    datasketches.update_theta_sketch(self.orders.theta_lg_k),
                    datasketches.kll_doubles_sketch.deserialize(amounts),
                    datasketches.frequent_strings_sketch.deserialize(items),
                )
        return self

    def _open(self, key):
        if key not in self.cells:
            self.cells[key] = (
                datasketches.update_theta_sketch(self.orders.theta_lg_k),
                datasketches.kll_doubles_sketch(self.orders.kll_k),
                datasketches.frequent_strings_sketch(self.orders.frequent_lg_k),
            )
        self.changed[key] = self.cells[key]
        return self.cells[key]


def report(tallies):
    """Prints the counts that the sketches and trees themselves hold, for the benchmark to check."""
    cells = [cell for tally in tallies for cell in tally.cells.values()]
    trees = [tally.tree for tally in tallies if tally.tree is not None]
    counts = {
        "amounts": sum(amounts.n for _, amounts, _ in cells),
        "items": sum(items.total_weight for _, _, items in cells),
        "learned": sum(tree.summary["total_observed_weight"] for tree in trees),
        "right": sum(tally.right for tally in tallies),
    }
    print(msgspec.json.encode(counts).decode(), flush=True)

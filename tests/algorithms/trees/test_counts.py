"""CVFDT's counts against a plain recount of the raw rows in its window."""

from collections import Counter

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from sketchwood.algorithms import CVFDT
from sketchwood.algorithms.trees.arrays import ABOVE, BELOW, MISSING, NONE, OTHER


def shifting_stream(size, seed):
    random = np.random.default_rng(seed)
    a, b = random.integers(0, 64, (2, size)) / 8
    colour = random.choice(["red", "green", "blue", "grey"], size)
    concept = np.arange(size) // random.integers(300, 900) % 3
    labels = np.choose(concept, [(a > 3) * 1 + (b > 6), np.isin(colour, ["red", "blue"]) * 2, (b < 2) * 1])
    labels = np.where(random.random(size) < 0.05, random.integers(0, 3, size), labels)
    columns = {"a": a, "b": b, "colour": colour}
    return pa.table(
        {name: pa.array(v, mask=random.random(size) < 0.03) for name, v in columns.items()}
    ), labels


def recount(model, rows, labels):
    """Walk each row of the window through the tree and its alternates, in plain Python."""
    tree, names = model._tree, [*model.features.numeric, *model.features.text]
    nodes = [dict(zip(tree.nodes.dtype.names, node, strict=True)) for node in tree.nodes[:600].tolist()]
    known = {
        bytes(name[1 : 1 + name[0]]).decode(): index for index, name in enumerate(tree.names[0]) if name[0]
    }
    totals, counts = Counter(), Counter()
    for number in range(model.seen - model.window_size, model.seen):
        values, label = [rows[number][name] for name in names], model.classes.index(labels[number])
        bins = [
            MISSING if v is None else 1 + int(sum(v > e)) for v, e in zip(values, tree.edges, strict=False)
        ]
        bins.append(MISSING if values[2] is None else known.get(values[2], OTHER))
        cells, reached = [0, *(tree.first_cell[:-1] + bins).tolist()], [0]
        for at in reached:
            node = nodes[at]
            totals[at, label] += number >= node["since"]
            if node["slot"] != NONE and number >= node["counted_since"]:
                counts.update((at, cell, label) for cell in cells)
            alternate = node["first_alternate"]
            while alternate != NONE:
                reached.append(alternate)
                alternate = nodes[alternate]["next_alternate"]
            if (feature := node["feature"]) != NONE:
                branch = bins[feature]
                if feature < 2 and branch != MISSING:
                    branch = BELOW if values[feature] <= node["threshold"] else ABOVE
                reached += [int(child) for child in [tree.branches[at, branch]] if child != NONE]
    return +totals, counts


def stored(tree):
    totals, counts = {}, {}
    for node in np.flatnonzero(tree.nodes["used"]).tolist():
        totals |= {(node, label): rows for label, rows in enumerate(tree.totals[node].tolist()) if rows}
        if (slot := tree.nodes["slot"][node]) != NONE:
            assert tree.owners[slot] == node
            counts |= {(node, *at): tree.counts[slot, *at] for at in np.argwhere(tree.counts[slot]).tolist()}
    return totals, counts


@settings(max_examples=30)
@given(
    seed=st.integers(0, 1000),
    window=st.sampled_from([None, 150, 700]),
    replay=st.sampled_from([0, 100, 4096]),
    rule=st.sampled_from(["significance", "hoeffding"]),
    text_splits=st.sampled_from(["subset", "multiway"]),
    nested=st.booleans(),
    max_bytes=st.sampled_from([100_000, 4_000_000]),
)
def test_every_node_equals_a_recount_of_the_window(
    seed, window, replay, rule, text_splits, nested, max_bytes
):
    X, y = shifting_stream(6000, seed)
    quick = {"n_min": 15, "delta": 0.3, "tau": 0.2, "recheck_every": 70, "grow_rows": 30, "test_rows": 40}
    model = CVFDT(
        window=window,
        replay=replay,
        split_rule=rule,
        text_splits=text_splits,
        nested_alternates=nested,
        max_bytes=max_bytes,
        **quick,
    )
    for end in (3000, 6000):
        model.learn_many(X[end - 3000 : end], y[end - 3000 : end])
        assert stored(model._tree) == recount(model, X.to_pylist(), y)
        assert model._now["node_count"] == model._tree.nodes["used"].sum()
    assert model.n_nodes > 1 or model.drift_count

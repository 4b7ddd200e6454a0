"""Moves a tree's contents: to arrays of another shape, to stored form, and back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.errors import FormatError
from sketchwood.algorithms.core.fences import restore_fences, stored_fences
from sketchwood.algorithms.privacy import FEWEST_ROWS
from sketchwood.algorithms.trees import thresholds
from sketchwood.algorithms.trees.arrays import BLOCK, NODE, NONE, OTHER, ROOT, STATE, WEIGHING, Tree
from sketchwood.algorithms.trees.binning import (
    NUMERIC_SAMPLE,
    Binning,
    WindowRows,
    choose_binning,
    former_bins,
)
from sketchwood.algorithms.trees.counting import recount
from sketchwood.algorithms.trees.memory import Capacity, allocate, most_promising, plan
from sketchwood.algorithms.trees.settings import TreeSettings
from sketchwood.algorithms.trees.step import find_all_bins

_BY_NODE = ("branches", "totals", "trust")
_SHARED = ("moments", "names", "weights", "text_weights")


def window_of(tree: Tree, newest: int | None = None) -> WindowRows:
    seen, oldest = tree.state["seen"][0], tree.state["oldest"][0]
    size = seen - oldest if newest is None else min(seen - oldest, newest)
    start = (seen - size) % len(tree.labels)
    end = start + size
    wrapped = max(0, end - len(tree.labels))
    rings: tuple[NDArray[Any], ...] = (tree.values, tree.hashes, tree.labels)
    return WindowRows(*(np.concatenate([ring[start:end], ring[:wrapped]]) for ring in rings))


def window_places(tree: Tree) -> NDArray[np.int64]:
    return np.arange(tree.state["oldest"][0], tree.state["seen"][0]) % len(tree.labels)


def subtree(tree: Tree, node: int) -> NDArray[np.int64]:
    """A node and its descendants, a level at a time, without their alternates."""
    levels = [np.array([node])]
    while len(levels[-1]):
        below = tree.branches[levels[-1]]
        levels.append(np.unique(below[below != NONE]))
    return np.concatenate(levels)


def node_limit(tree: Tree) -> int:
    """No node from this one on is in use."""
    return int(np.flatnonzero(tree.nodes["used"])[-1]) + 1


def reshape(
    old: Tree, old_binning: Binning, settings: TreeSettings, numeric: int, text: int, classes: int
) -> tuple[Tree, Binning]:
    """The same tree with fresh bins, room for these features and classes, and its window counted again."""
    window = window_of(old)
    had_numeric, had_text = window.values.shape[1], window.hashes.shape[1]
    if (numeric, text) != (had_numeric, had_text):
        window = window._replace(
            values=np.pad(window.values, ((0, 0), (0, numeric - had_numeric)), constant_values=np.nan),
            hashes=np.pad(window.hashes, ((0, 0), (0, text - had_text))),
        )
    binning = choose_binning(window, old_binning)
    is_weighted = bool(len(old.repeats) or old.state["weight_excess"][0])
    tree = allocate(settings, binning, classes, plan(settings, binning, classes, is_weighted))
    limit, had_classes = node_limit(old), old.totals.shape[1]
    tree.state[:], tree.nodes[:limit], tree.trust[:limit] = old.state, old.nodes[:limit], old.trust[:limit]
    tree.moments[:, :had_numeric], tree.fences[:had_numeric] = old.moments, old.fences
    inputs = np.append(np.arange(had_numeric), numeric)  # the bias stays last
    tree.weights[:had_classes, inputs] = old.weights

    features = tree.nodes["feature"][:limit]
    shared_width = min(tree.branches.shape[1], old.branches.shape[1])
    tree.branches[:limit] = NONE
    tree.branches[:limit, :shared_width] = old.branches[:limit, :shared_width]
    for index, known in enumerate(old_binning.vocabularies):
        before = former_bins(binning.vocabularies[index], known)
        testing = np.flatnonzero(features == had_numeric + index)
        tree.branches[testing] = NONE
        tree.branches[testing, : len(before)] = old.branches[testing][:, before]
        tree.names[index, : len(before)] = old.names[index, before]
        weights = old.text_weights[old.first_cell[had_numeric + index] - old.first_cell[had_numeric] + before]
        start = tree.first_cell[numeric + index] - tree.first_cell[numeric]
        tree.text_weights[start : start + len(before), :had_classes] = weights[:, :-1]
        tree.text_weights[start : start + len(before), -1] = np.where(before == OTHER, 0, weights[:, -1])
    features[features >= had_numeric] += numeric - had_numeric

    active = most_promising(old)[: len(tree.owners)]
    old_slots = old.nodes["slot"][active]
    tree.nodes["slot"][:limit] = NONE
    tree.nodes["slot"][active], tree.owners[: len(active)] = np.arange(len(active)), active
    kept = np.flatnonzero(old_slots != NONE)
    tree.leaf_weights[np.ix_(kept, np.arange(had_classes), inputs)] = old.leaf_weights[old_slots[kept]]

    repeats = old.repeats[window_places(old)] if len(old.repeats) else np.ones(len(window.labels), np.uint16)
    _fill_window(tree, window, repeats, old.mistakes[_blocks(old) % len(old.mistakes)])
    recount(tree)
    if not settings.forgets:  # its totals reach further back than its window
        tree.totals[:limit, :had_classes] = old.totals[:limit]
    return tree, binning


def common_names(tree: Tree) -> NDArray[np.uint8]:
    """The names of the text bins, blank for the values that few of the window's rows have."""
    places = window_places(tree)
    names: NDArray[np.uint8] = tree.names.copy()
    for own, bins in zip(names, tree.bins.T[tree.values.shape[1] :], strict=True):
        own[np.bincount(bins[places], minlength=len(own)) < FEWEST_ROWS] = 0
    return names


def prediction_part(tree: Tree, binning: Binning, settings: TreeSettings) -> tuple[Tree, Binning]:
    """A copy with no window or alternates, counts at the leaves only, and nothing that reveals one row."""
    present = np.count_nonzero(~np.isnan(window_of(tree, NUMERIC_SAMPLE).values), axis=0)
    binning = binning._replace(edges=np.where(present[:, None] < FEWEST_ROWS, np.inf, binning.edges))
    kept = subtree(tree, ROOT)
    nodes = tree.nodes[kept]
    leaves = np.flatnonzero(
        (nodes["feature"] == NONE) & (nodes["slot"] != NONE) & (settings.leaves == "mixed")
    )
    slots = nodes["slot"][leaves]
    part = allocate(settings, binning, tree.totals.shape[1], Capacity(0, len(kept), len(leaves)))
    renumbered = np.full(len(tree.nodes) + 1, NONE, np.int16)  # the last entry leaves NONE as it is
    renumbered[kept] = np.arange(len(kept))
    for field in ("feature", "threshold", "used"):
        part.nodes[field] = nodes[field]
    part.nodes["parent"], part.branches[:] = renumbered[nodes["parent"]], renumbered[tree.branches[kept]]
    part.totals[:], part.trust[:] = tree.totals[kept], tree.trust[kept]
    part.nodes["slot"] = part.nodes["first_alternate"] = part.nodes["next_alternate"] = NONE
    part.nodes["slot"][leaves], part.owners[:] = np.arange(len(leaves)), leaves
    part.counts[:], part.leaf_weights[:] = tree.counts[slots], tree.leaf_weights[slots]
    for name in _SHARED:
        getattr(part, name)[:] = getattr(tree, name)
    part.names[:], part.moments[:, tree.moments[3] < FEWEST_ROWS] = common_names(tree), 0
    part.state["seen"] = part.state["oldest"] = tree.state["seen"]
    return part, binning


def store(tree: Tree, binning: Binning) -> dict[str, Any]:
    """Only what is in use, so that equal trees give equal bytes. Counts that a recount gives are left out."""
    used, slots = np.flatnonzero(tree.nodes["used"]), np.flatnonzero(tree.owners != NONE)
    window, nodes = window_of(tree), {field: tree.nodes[field][used] for field in NODE.fields or ()}
    state = {field: tree.state[field][0] for field in STATE.fields or ()}
    return {
        "state": {field: value for field, value in state.items() if value or field not in WEIGHING},
        "used": used,
        "nodes": nodes | {"threshold": thresholds.to_stored(nodes["threshold"])},
        **{name: getattr(tree, name)[used] for name in _BY_NODE},
        **{name: getattr(tree, name) for name in _SHARED},
        "counts": None if tree.rules["forgets"][0] and len(window.labels) else _narrowed(tree.counts[slots]),
        "leaf_weights": tree.leaf_weights[slots],
        "dropped": tree.dropped[slots],
        "binning": binning._asdict() | {"edges": thresholds.to_stored(binning.edges)},
        "capacity": [len(tree.labels) - 1, len(tree.nodes), len(tree.owners)],
        "window": window._asdict() | {"values": single_if_exact(window.values)},
        "mistakes": tree.mistakes[_blocks(tree) % len(tree.mistakes)],
        **stored_fences(tree.fences),
        **({"repeats": tree.repeats[window_places(tree)]} if len(tree.repeats) else {}),
    }


def restore(stored: dict[str, Any], settings: TreeSettings) -> tuple[Tree, Binning]:
    binning, used = Binning(**stored["binning"]), stored["used"]
    binning = binning._replace(edges=thresholds.from_stored(binning.edges))
    capacity = Capacity(*stored["capacity"])._replace(is_weighted="repeats" in stored)
    tree = allocate(settings, binning, stored["totals"].shape[1], capacity)
    for field, value in stored["state"].items():
        tree.state[field] = value
    for field, column in stored["nodes"].items():
        tree.nodes[field][used] = thresholds.from_stored(column) if field == "threshold" else column
    restore_fences(tree.fences, stored)
    for name in _SHARED:
        getattr(tree, name)[:] = stored[name]
    active = used[tree.nodes["slot"][used] != NONE]
    tree.owners[tree.nodes["slot"][active]] = active
    slots = np.flatnonzero(tree.owners != NONE)
    tree.branches[used] = stored["branches"]
    tree.leaf_weights[slots], tree.dropped[slots] = stored["leaf_weights"], stored["dropped"]
    _check_indexes(tree, used, stored["window"]["labels"])
    _fill_window(tree, WindowRows(**stored["window"]), stored.get("repeats"), stored["mistakes"])
    if stored["counts"] is None:
        recount(tree)
    else:
        tree.counts[slots] = stored["counts"]
    tree.totals[used], tree.trust[used] = stored["totals"], stored["trust"]
    return tree, binning


def _check_indexes(tree: Tree, used: NDArray[np.int64], labels: NDArray[np.uint8]) -> None:
    """Kernels do no bounds checks, so stored indexes are checked here."""
    nodes = tree.nodes[used]
    links = [tree.branches[used], nodes["parent"], nodes["first_alternate"], nodes["next_alternate"]]
    in_range = np.all((nodes["feature"] >= NONE) & (nodes["feature"] < tree.bins.shape[1]))
    in_range &= np.all(nodes["slot"] >= NONE) & np.all(labels < tree.totals.shape[1])
    if not (in_range and all(np.isin(link, [NONE, *used]).all() for link in links)):
        raise FormatError("this stored tree is damaged")


def _narrowed(counts: NDArray[np.int32]) -> NDArray[Any]:
    return counts.astype(np.min_scalar_type(counts.max(initial=0)))


def single_if_exact(values: NDArray[np.float64]) -> NDArray[Any]:
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    return single if np.all((single == values) | np.isnan(values)) else values


def _blocks(tree: Tree) -> NDArray[np.int64]:
    return np.arange(-(-tree.state["oldest"][0] // BLOCK), tree.state["seen"][0] // BLOCK + 1)


def _fill_window(tree: Tree, window: WindowRows, repeats: Any, mistakes: NDArray[np.int64]) -> None:
    """Keeps the newest rows, if not all fit."""
    seen, size = tree.state["seen"][0], min(len(window.labels), len(tree.labels) - 1)
    tree.state["oldest"] = seen - size
    places = np.arange(seen - size, seen) % len(tree.labels)
    for name, rows in window._asdict().items():
        getattr(tree, name)[places] = rows[len(rows) - size :]
    if len(tree.repeats):
        tree.repeats[places] = repeats[len(repeats) - size :]
    blocks = _blocks(tree)
    tree.mistakes[blocks % len(tree.mistakes)] = mistakes[len(mistakes) - len(blocks) :]
    if size:
        find_all_bins(tree)

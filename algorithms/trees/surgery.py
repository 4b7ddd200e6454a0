"""The rare changes to a tree's structure."""

import numpy as np

from sketchwood.algorithms.trees.alternates import release
from sketchwood.algorithms.trees.arrays import NONE, Tree


def replace_subtree(tree: Tree, node: int, winner: int) -> None:
    """Put an alternate in a node's place. The node keeps its number, so its parent needs no change."""
    nodes = tree.nodes
    alternate = nodes["first_alternate"][node]
    while alternate != NONE:
        following = nodes["next_alternate"][alternate]
        if alternate != winner:
            release(tree, int(alternate))
        alternate = following
    nodes["first_alternate"][node] = NONE
    own = ("parent", "is_alternate", "next_alternate", "test_mistakes", "best_deficit", "idle_tests")
    kept = {field: nodes[field][node] for field in own}
    adopted = nodes["parent"] == winner
    for array in (nodes, tree.branches, tree.totals):
        array[[node, winner]] = array[[winner, node]]
    nodes["parent"][adopted] = node
    for field, value in kept.items():
        nodes[field][node] = value
    if nodes["slot"][node] != NONE:
        tree.owners[nodes["slot"][node]] = node
    release(tree, winner)


def collapse_useless_splits(tree: Tree) -> None:
    """Join leaves that have seen a whole window and no longer differ by more than chance."""
    nodes, (state,) = tree.nodes, tree.state
    children = np.flatnonzero(nodes["used"])[1:]
    parents = nodes["parent"][children]
    window = state["seen"] - state["oldest"]
    is_young = state["seen"] - nodes["since"][children] < min(len(tree.labels) - 1, 4 * window + 10_000)
    protects = (nodes["feature"][children] != NONE) | nodes["is_alternate"][children] | is_young
    if not np.any(np.bincount(parents, protects)[parents] == 0):
        return
    totals = tree.totals[children]
    joined = np.zeros((parents.max(initial=0) + 1, totals.shape[1]))
    np.add.at(joined, parents, totals)
    gains = entropy(joined) - np.bincount(parents, entropy(totals), len(joined))
    for node in np.setdiff1d(parents[gains[parents] < 2], parents[protects]).tolist():
        for child in children[parents == node].tolist():
            release(tree, child)
        nodes["feature"][node] = tree.branches[node] = NONE


def entropy(totals: np.ndarray) -> np.ndarray:
    """Of each row of counts by class, in nats and summed over what it counts."""
    shares = np.maximum(totals, 1) / np.maximum(totals.sum(axis=1, keepdims=True), 1)
    return np.asarray(-(totals * np.log(shares)).sum(axis=1))

"""Chooses each feature's bins from the window's newest rows, and notices when they have gone stale."""

from math import log2
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.kernels import kernel
from sketchwood.algorithms.trees.arrays import MAX_BINS, MISSING, NUMERIC_BINS, OTHER, TABLE_SIZE
from sketchwood.algorithms.trees.thresholds import rounded

TextKeys = NDArray[np.uint32]

MAX_VALUES = MAX_BINS - OTHER - 1  # of a text feature that have a bin of their own
NUMERIC_SAMPLE = 2048
TEXT_SAMPLE = 32_768
_STALE_BITS = 0.4  # of a numeric feature's entropy that fresh bins would regain
_STALE_SHARE = 0.005  # of a class's rows that fresh bins would take out of OTHER


class Binning(NamedTuple):
    edges: NDArray[np.float64]  # (numeric feature, bin): upper bounds
    vocabularies: list[TextKeys]  # by text feature: the values of the bins after OTHER

    def widths(self) -> list[int]:
        return [1 + len(own) for own in self.edges] + [OTHER + 1 + len(known) for known in self.vocabularies]

    def table(self) -> NDArray[np.uint32]:
        table = np.empty((len(self.vocabularies), TABLE_SIZE, 2), np.uint32)
        table[:] = MISSING, OTHER
        for places, vocabulary in zip(table, self.vocabularies, strict=True):
            for index, key in enumerate(vocabulary.tolist(), OTHER + 1):
                probe = (key >> 1) % TABLE_SIZE
                while places[probe, 0] != MISSING:
                    probe = (probe + 1) % TABLE_SIZE
                places[probe] = key, index
        return table


class WindowRows(NamedTuple):
    """Rows of the window, the oldest first."""

    values: NDArray[np.float64]
    hashes: TextKeys
    labels: NDArray[np.uint8]


def choose_binning(sample: WindowRows, old: Binning) -> Binning:
    edges = np.array([edges_of(column) for column in sorted_columns(sample.values)], np.float64)
    hashes, labels = sample.hashes[-TEXT_SAMPLE:], sample.labels[-TEXT_SAMPLE:]
    known = old.vocabularies + [np.zeros(0, np.uint32)] * (hashes.shape[1] - len(old.vocabularies))
    vocabularies = [vocabulary_of(column, labels, kept) for column, kept in zip(hashes.T, known, strict=True)]
    return Binning(edges.reshape(-1, NUMERIC_BINS), vocabularies)


def is_stale(sample: WindowRows, binning: Binning) -> bool:
    for column, edges in zip(sorted_columns(sample.values), binning.edges, strict=True):
        needed = _entropy(column, edges) + _STALE_BITS
        if needed < log2(NUMERIC_BINS) and _entropy(column, edges_of(column)) > needed:
            return True
    labels = sample.labels[-TEXT_SAMPLE:]
    for column, known in zip(sample.hashes[-TEXT_SAMPLE:].T, binning.vocabularies, strict=True):
        # Chosen on half of the rows and judged on the others, or overfitting would favour the fresh bins.
        fresh, held_out = vocabulary_of(column[::2], labels[::2], known), column[1::2]
        gained = np.isin(held_out, fresh).astype(float) - np.isin(held_out, known)
        if np.any(np.bincount(labels[1::2], gained) > 2 + _STALE_SHARE * np.bincount(labels[1::2])):
            return True
    return False


def former_bins(new: TextKeys, old: TextKeys) -> NDArray[np.int64]:
    """For each bin of a text feature, the bin that its value had before."""
    before = {key: index for index, key in enumerate(old.tolist(), OTHER + 1)}
    return np.array([MISSING, OTHER, *(before.get(key, OTHER) for key in new.tolist())])


def sorted_columns(values: NDArray[np.float64]) -> list[NDArray[np.float64]]:
    """Each numeric feature's newest values, without the missing ones."""
    columns = np.sort(np.ascontiguousarray(values[-NUMERIC_SAMPLE:].T))
    sizes = np.count_nonzero(columns == columns, axis=1).tolist()  # NaN sorts last
    return [column[:size] for column, size in zip(columns, sizes, strict=True)]


def edges_of(ordered: NDArray[np.float64], bins: int = NUMERIC_BINS) -> NDArray[np.float64]:
    edges = np.full(bins, np.inf, np.float64)
    _place_edges(ordered, edges)
    return edges


@kernel
def _place_edges(ordered: NDArray[np.float64], edges: NDArray[np.float64]) -> None:
    """Cuts between distinct values: all of them if they are few, else those nearest to the quantiles."""
    # A value that fills many quantiles counts as one bin's worth, and leaves the rest to the others.
    most, total, cuts, start = len(ordered) / len(edges), 0.0, -1, 0
    for end in range(1, len(ordered) + 1):
        if end == len(ordered) or ordered[end] != ordered[start]:
            total, cuts, start = total + min(end - start, most), cuts + 1, end
    rank, start, quantile, placed = 0.0, 0, 1, 0
    for end in range(1, len(ordered)):
        low, high = ordered[start], ordered[end]
        if low == high:
            continue
        rank, start, is_chosen = rank + min(end - start, most), end, cuts < len(edges)
        while quantile < len(edges) and (total * quantile / len(edges) <= rank or high == ordered[-1]):
            quantile, is_chosen = quantile + 1, True
        if is_chosen:
            middle = rounded(low / 2 + high / 2, high - low)
            edges[placed] = middle if low <= middle < high else low
            placed += 1


@kernel
def _entropy(ordered: NDArray[np.float64], edges: NDArray[np.float64]) -> float:
    bits, start, end = 0.0, 0, 0
    for edge in edges:
        while end < len(ordered) and ordered[end] <= edge:
            end += 1
        if end > start:
            bits, start = bits + (end - start) / len(ordered) * log2(len(ordered) / (end - start)), end
    return bits


def vocabulary_of(column: TextKeys, labels: NDArray[np.uint8], known: TextKeys) -> TextKeys:
    """Every value if they fit. Else each class's heavy hitters, and then the values known before."""
    present = column != MISSING
    pairs, rows = np.unique(column[present].astype(np.int64) << 8 | labels[present], return_counts=True)
    keys = (pairs >> 8).astype(np.uint32)
    shares = rows / np.bincount(labels)[pairs & 255]
    if np.count_nonzero(np.diff(keys)) >= MAX_VALUES:
        keys, shares = keys[rows > 1], shares[rows > 1]
    ranked = dict.fromkeys([*keys[np.argsort(-shares, kind="stable")].tolist(), *known.tolist()])
    return np.array(list(ranked)[:MAX_VALUES], np.uint32)

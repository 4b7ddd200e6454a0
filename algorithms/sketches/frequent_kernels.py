"""Reads and writes the counters of frequent-items sketches.

A counter is stored as its item's length, the item, and its weight. A length or an exact, whole weight below
255 takes one byte. Otherwise that byte is 255, and the length, or the weight and its doubt, follow in full.
"""

import numpy as np
from numpy import uint64

from sketchwood.algorithms.core.columns import Floats, Ints
from sketchwood.algorithms.core.hashing import Bytes, word_at
from sketchwood.algorithms.core.kernels import kernel

_HEADER = 24  # bytes: the number of counters, the floor and the total, as doubles
_LONG = 255


@kernel
def read(data: Bytes, begins: Ints, ends: Ints, weights: Floats, surpluses: Floats) -> None:
    """Parse sketches that lie end to end. A surplus is an upper bound less its sketch's floor."""
    at = counter = 0
    while at < len(data):
        count = int(uint64(word_at(data, at)).view(np.float64))
        floor = uint64(word_at(data, at + 8)).view(np.float64)
        at += _HEADER
        for _ in range(count):
            length = int(np.int64(data[at]))
            at += 1
            if length == _LONG:
                length = int(np.int64(word_at(data, at)))
                at += 8
            begins[counter], ends[counter] = at, at + length
            at += length + 1
            weight, doubt = float(data[at - 1]), 0.0
            if weight == _LONG:
                weight = uint64(word_at(data, at)).view(np.float64)
                doubt = uint64(word_at(data, at + 8)).view(np.float64)
                at += 16
            weights[counter], surpluses[counter] = weight, weight + doubt - floor
            counter += 1


@kernel
def _put(out: Bytes, at: int, word: uint64) -> int:
    for byte in range(8):
        out[at + byte] = word >> uint64(8 * byte)
    return at + 8


@kernel
def write(
    spans: tuple[Bytes, Ints, Ints], weights: Floats, doubts: Floats, edges: Ints, headers: Floats, out: Bytes
) -> None:
    """Serialize each run of counters, and turn `edges` into the runs' positions in `out`."""
    data, begins, ends = spans
    at = counter = 0
    for run in range(len(edges) - 1):
        for column in range(3):
            at = _put(out, at, np.float64(headers[run, column]).view(uint64))
        while counter < edges[run + 1]:
            length, weight = ends[counter] - begins[counter], weights[counter]
            out[at] = length if length < _LONG else _LONG
            at = at + 1 if length < _LONG else _put(out, at + 1, uint64(length))
            for byte in range(length):
                out[uint64(at + byte)] = data[uint64(begins[counter] + byte)]
            at += length + 1
            if doubts[counter] == 0 and weight < _LONG and weight == int(weight):
                out[at - 1] = int(weight)
            else:
                out[at - 1] = _LONG
                at = _put(out, at, np.float64(weight).view(uint64))
                at = _put(out, at, np.float64(doubts[counter]).view(uint64))
            counter += 1
        edges[run + 1] = at

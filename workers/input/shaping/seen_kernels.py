"""A log of ids in a ring, with hash chains through it as in zlib: forgetting the oldest costs nothing."""

import numpy as np
from numpy import int64
from numpy.typing import NDArray

from sketchwood.algorithms.core.hashing import Bytes, murmur
from sketchwood.algorithms.core.kernels import inlined, kernel

Ints = NDArray[np.int64]

LOW, HIGH, TIME, PREVIOUS = range(4)  # an entry: its id's hash, its event time, and the next in its chain
_WINDOWS_A_CHAIN = 16  # an id that recurs for ever is in a chain at most this often
_ODD = 0x2545F4914F6CDD1D


@kernel
def describe_rows(data: Bytes, begins: Ints, ends: Ints, times: Ints, entries: Ints) -> None:
    """A row with no id gets a hash of 0."""
    for row in range(len(entries)):
        low, high = murmur(data, begins[row], ends[row])
        entries[row, LOW] = int64(low) | 1 if ends[row] > begins[row] else 0
        entries[row, HIGH] = int64(high)
        entries[row, TIME] = times[row]


@inlined
def _chain(heads: Ints, high: int, period: int) -> int:
    return (high + period * _ODD) & (len(heads) - 1)


@kernel
def log_new_ids(
    ring: Ints,
    heads: Ints,
    first: int,
    stop: int,
    room: int,
    within: int,
    rows: Ints,
    is_new: NDArray[np.bool_],
) -> tuple[int, int]:
    """Entries `first` to `stop` are remembered. Returns the rows read, and how many were logged."""
    length, logged = min(within, 1 << 58) * _WINDOWS_A_CHAIN, 0
    for row in range(len(rows)):
        if logged == room:
            return row, logged
        low, high, time = rows[row, LOW], rows[row, HIGH], rows[row, TIME]
        is_new[row] = True
        if low == 0:
            continue
        for period in range((time - within) // length, (time + within) // length + 1):
            number = heads[_chain(heads, high, period)]
            while number >= first:
                at = number & (len(ring) - 1)
                if ring[at, LOW] == low and ring[at, HIGH] == high and abs(ring[at, TIME] - time) <= within:
                    is_new[row] = False
                    break
                number = ring[at, PREVIOUS]
        if is_new[row]:
            at, chain = (stop + logged) & (len(ring) - 1), _chain(heads, high, time // length)
            ring[at, LOW], ring[at, HIGH], ring[at, TIME], ring[at, PREVIOUS] = low, high, time, heads[chain]
            heads[chain] = stop + logged
            logged += 1
    return len(rows), logged

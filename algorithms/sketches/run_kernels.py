"""Sorts and numbers the values of many short runs."""

import numpy as np

from sketchwood.algorithms.core.columns import Hashes, Ints
from sketchwood.algorithms.core.kernels import kernel


@kernel
def sort_short(values: Hashes, edges: Ints, longest: int, order: Ints) -> None:
    """Sort by insertion each run of up to `longest` values. `order` moves with them, unless it is empty."""
    for run in range(len(edges) - 1):
        start, end = edges[run], edges[run + 1]
        for row in range(start + 1, end if end - start <= longest else start):
            value, at = values[row], row
            while at > start and values[at - 1] > value:
                values[at] = values[at - 1]
                if len(order):
                    order[at], order[at - 1] = order[at - 1], order[at]
                at -= 1
            values[at] = value


@kernel
def number(hashes: Hashes, edges: Ints, table: Ints, numbers: Ints, first_rows: Ints) -> None:
    """Give each run's equal hashes one number, and turn `edges` into the edges of the numbers.

    `table` starts at -1, with room for twice any run.
    """
    count = start = 0
    for run in range(len(edges) - 1):
        oldest, end = count, edges[run + 1]  # earlier runs' entries count as free
        slots = 4
        while slots < min(len(table), 4 * (end - start)):
            slots *= 2
        for row in range(start, end):
            slot = np.int64(hashes[row]) & (slots - 1)
            while table[slot] >= oldest and hashes[first_rows[table[slot]]] != hashes[row]:
                slot = (slot + 1) & (slots - 1)
            if table[slot] < oldest:
                table[slot], first_rows[count] = count, row
                count += 1
            numbers[row] = table[slot]
        start, edges[run + 1] = end, count

"""Hashes items for HLL sketches as the library does."""

import numpy as np
from numpy import uint64

from sketchwood.algorithms.core.columns import Hashes, Ints, Mask
from sketchwood.algorithms.core.hashing import Bytes, murmur
from sketchwood.algorithms.core.kernels import kernel, leading_zeros


@kernel
def make_coupons(data: Bytes, begins: Ints, ends: Ints, coupons: Hashes) -> None:
    """A coupon is an item's height, above 26 bits that choose its register."""
    for row in range(len(coupons)):
        first, second = murmur(data, begins[row], ends[row])
        height = np.int64(leading_zeros(second | uint64(2))) + 1  # at most 63
        coupons[row] = uint64(height << 26) | (first & uint64((1 << 26) - 1))


@kernel
def sift(data: Bytes, begins: Ints, ends: Ints, registers: Bytes, latest: Hashes, wanted: Mask) -> None:
    """Keep only the few rows that can change a sketch, so that the library need not see the others."""
    used = 0
    for row in range(len(wanted)):
        if wanted[row]:
            first, second = murmur(data, begins[row], ends[row])
            slot = first & uint64(len(registers) - 1)
            height = np.int64(leading_zeros(second)) + 1
            if height > registers[slot]:
                used += registers[slot] == 0
                registers[slot] = height
            else:
                # Until an eighth of its registers are used, the library may still list every item it sees.
                wanted[row] = 8 * used <= len(registers) and latest[slot] != first
            latest[slot] = first

"""SplitMix64's mixer, for NumPy arrays and for kernels. It is apart so that it does not import Numba."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Words = TypeVar("Words", np.uint64, NDArray[np.uint64])


def mix(words: Words) -> Words:
    """Each bit of a word changes about half the bits of its result."""
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))

"""Random numbers that depend on a seed and a position alone, so that there is no generator to store."""

import numpy as np

from sketchwood.algorithms.core.kernels import kernel


@kernel
def uniform(seed: int, position: int) -> float:
    """SplitMix64's output at `position`, scaled to lie strictly between 0 and 1."""
    bits = np.uint64(seed) * np.uint64(0xD1342543DE82EF95)
    bits += (np.uint64(position) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return (float(bits >> np.uint64(12)) + 0.5) / 2.0**52

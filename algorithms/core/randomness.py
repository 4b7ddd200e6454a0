"""Random numbers that depend on a seed and a position alone, so that there is no generator to store."""

import numpy as np

from sketchwood.algorithms.core.kernels import inlined, kernel
from sketchwood.algorithms.core.splitmix import mix

_mix = inlined(mix)


@kernel
def uniform(seed: int, position: int) -> float:
    """SplitMix64's output at `position`, scaled to lie strictly between 0 and 1."""
    bits = np.uint64(seed) * np.uint64(0xD1342543DE82EF95)
    bits += (np.uint64(position) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return (float(_mix(bits) >> np.uint64(12)) + 0.5) / 2.0**52

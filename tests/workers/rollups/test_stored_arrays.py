import numpy as np
import pytest

from sketchwood.workers.rollups.stored_arrays import read_sections, write_sections

RNG = np.random.default_rng(0)
CENTS = RNG.integers(-300, 60_000, 1000) / 100
ARRAYS = {  # with the bytes that a value may take
    "equal": (np.full(1000, -(2**63)), 0),
    **{f"{n} bytes": (RNG.integers(2 ** (8 * n), size=1000) - 2**62, n) for n in (1, 2, 3, 4)},
    "extremes": (np.array([2**63 - 1, -(2**63)] * 500), 8),
    "cents": (CENTS, 2),
    "whole floats": (CENTS.round() + 0.0, 2),
    "any floats": (RNG.normal(size=1000), 8),
    **{
        f"cents and {odd}": (np.append(CENTS, odd), 8)
        for odd in (-0.0, np.inf, np.nan, 1e300, 2.0**63, 0.1 + 0.2)
    },
    "short": (np.array([-0.0, np.inf, 0.1]), 9),
    "hashes": (RNG.integers(2**64, size=1000, dtype=np.uint64), 8),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_any_stretch_of_an_array_comes_back_bit_for_bit_from_few_bytes(name):
    array, width = ARRAYS[name]
    data = write_sections([[array]])
    assert len(data) <= width * len(array) + 32
    for start, end in ((0, len(array)), (1, 3), (2, 2)):
        (section,) = read_sections(lambda first, stop: data[first:stop])
        assert section.array(array.dtype.type, start, end).tobytes() == array[start:end].tobytes()

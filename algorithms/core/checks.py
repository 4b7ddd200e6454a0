"""Checks of the learners' parameters."""

from numbers import Integral, Real

LARGEST = 1e100  # sums of squares of such values are still finite


def check_whole(name: str, value: int, least: int, most: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= value <= most:
        span = f"of at least {least}" if most == 2**63 - 1 else f"from {least:,} to {most:,}"
        raise ValueError(f"{name} must be a whole number {span}, not {value!r}")
    return int(value)


def check_positive(name: str, value: float, below: float = LARGEST) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < value < below:
        raise ValueError(f"{name} must be a number above 0 and below {below:g}, not {value!r}")
    return float(value)

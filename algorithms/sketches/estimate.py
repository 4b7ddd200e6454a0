"""A value with bounds."""

import math
from typing import Any, NamedTuple

# Bounds lie this many standard deviations out. Two would hold 95.4% of the time, with nothing to spare
# for the errors that related answers share.
DEVIATIONS = 2.5


class Estimate(NamedTuple):
    """The truth lies from `low` to `high`, at least 95% of the time. An unknown side is infinite."""

    value: Any
    low: Any
    high: Any

    @classmethod
    def exactly(cls, value: Any) -> "Estimate":
        return cls(value, value, value)

    @classmethod
    def within(cls, value: Any, low: Any, high: Any) -> "Estimate":
        return cls(min(max(value, low), high), low, high)

    @property
    def exact(self) -> bool:
        return bool(self.low == self.high)


UNKNOWN = Estimate(None, -math.inf, math.inf)


def distinct_count(sketch: Any) -> Estimate:
    """Read a distinct-counting sketch of the library, which gives bounds at whole deviations only."""
    low = (sketch.get_lower_bound(2) + sketch.get_lower_bound(3)) / 2
    high = (sketch.get_upper_bound(2) + sketch.get_upper_bound(3)) / 2
    return Estimate.within(round(sketch.get_estimate()), math.floor(low), math.ceil(high))

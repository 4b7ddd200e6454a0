"""The engine is given the time. Those who drive it take it from here."""

import time


def wall_clock() -> int:
    """Microseconds since the epoch."""
    return time.time_ns() // 1000

"""Lengths of time as the pipeline file writes them."""

import re
from typing import Self

SECOND = 1_000_000
DURATION_PATTERN = r"([1-9]\d{0,5}) ?([smhdw])"
_UNITS = {"w": 604_800 * SECOND, "d": 86_400 * SECOND, "h": 3_600 * SECOND, "m": 60 * SECOND, "s": SECOND}


class Duration(int):
    """Microseconds, the unit of every time inside Sketchwood."""

    @classmethod
    def parse(cls, text: object) -> Self:
        match = re.fullmatch(DURATION_PATTERN, text) if isinstance(text, str) else None
        if match is None:
            raise ValueError(f'{text!r} is not a length of time. Write it as "30s", "5m", "1h", "7d" or "2w"')
        return cls(int(match[1]) * _UNITS[match[2]])

    def __str__(self) -> str:
        unit = next(unit for unit, size in _UNITS.items() if self % size == 0)
        return f"{self // _UNITS[unit]}{unit}"

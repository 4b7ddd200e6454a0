"""Lengths of time, and time zones, as the pipeline file writes them."""

import re
from typing import Self
from zoneinfo import ZoneInfo

SECOND = 1_000_000
DAY = 86_400 * SECOND
WEEK = 7 * DAY
DURATION_PATTERN = r"([1-9]\d{0,5}) ?([smhdw])"
PERIOD_PATTERN = r"([1-9]\d{0,5}) ?([smhdw]|mo|q|y)"
_UNITS = {"w": WEEK, "d": DAY, "h": 3_600 * SECOND, "m": 60 * SECOND, "s": SECOND}
_MONTHS_IN = {"y": 12, "q": 3, "mo": 1}
_MEAN_MONTH = 2_629_746 * SECOND
_MOST_MONTHS = 1_200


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


class Period(Duration):
    """A duration, or a number of calendar months.

    Months have their mean length, so that periods compare, and a microsecond more each, which marks them.
    """

    @classmethod
    def of_months(cls, months: int) -> Self:
        return cls(months * (_MEAN_MONTH + 1))

    @classmethod
    def parse(cls, text: object) -> Self:
        match = re.fullmatch(PERIOD_PATTERN, text) if isinstance(text, str) else None
        if match is None:
            examples = '"30s", "5m", "1h", "7d", "2w", "1mo" (a month), "1q" or "1y"'
            raise ValueError(f"{text!r} is not a length of time. Write it as {examples}")
        if match[2] not in _MONTHS_IN:
            return super().parse(text)
        if (months := int(match[1]) * _MONTHS_IN[match[2]]) > _MOST_MONTHS:
            raise ValueError(f'{text!r} is too long. The most is "{cls.of_months(_MOST_MONTHS)}"')
        return cls.of_months(months)

    @property
    def months(self) -> int:
        """0 for a fixed length."""
        months, rest = divmod(self, _MEAN_MONTH + 1)
        return 0 if rest else months

    def __str__(self) -> str:
        if not self.months:
            return super().__str__()
        return f"{self.months}mo" if self.months % 12 else f"{self.months // 12}y"


def check_time_zone(name: str) -> None:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f'time_zone: "{name}" is not a time zone. Write it as "Europe/London"') from None

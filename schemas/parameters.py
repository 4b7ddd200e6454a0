"""The values of a query's `?`, `$1` and `$name`, as they are sent to a worker."""

import math
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import msgspec

from sketchwood.schemas.errors import SketchwoodError


class TimeValue(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """JSON has no times, so one is written {"time": ...} or {"date": ...}. A time with no zone is UTC."""

    time: datetime | None = None
    day: date | None = msgspec.field(name="date", default=None)

    @property
    def value(self) -> datetime | date | None:
        return self.time.replace(tzinfo=self.time.tzinfo or UTC) if self.time else self.day


Scalar = bool | int | float | str | TimeValue | None
Parameters = dict[str, Scalar | list[Scalar]]  # the first `?` is named "1"
GivenParameters = Mapping[str, Any] | Iterable[Any] | None


def parameters_of(given: GivenParameters) -> Parameters:
    """From a sequence or mapping of Python's, NumPy's or pandas' values."""
    if isinstance(given, str | bytes) or not isinstance(given, Iterable | None):
        raise SketchwoodError("give parameters as a list, for ? and $1, or as a dict, for $name.")
    pairs = given.items() if isinstance(given, Mapping) else enumerate(() if given is None else given, 1)
    return {str(name): _parameter(name, value) for name, value in pairs}


def _parameter(name: object, value: Any) -> Scalar | list[Scalar]:
    if isinstance(value, list | tuple | set | frozenset) or getattr(value, "ndim", 0) > 0:
        return [_scalar(name, item) for item in value]
    return _scalar(name, value)


def _scalar(name: object, value: Any) -> Scalar:
    if getattr(value, "ndim", None) == 0:  # NumPy's. Its times in nanoseconds would become integers.
        value = (value.astype("M8[us]") if value.dtype.kind == "M" else value).item()
    match value:
        case datetime() if value == value:  # pandas' NaT is not
            return TimeValue(time=datetime.fromisoformat(value.isoformat()))
        case date() if value == value:
            return TimeValue(day=value)
        case float() | Decimal() if math.isfinite(value):
            return float(value)
        case str() if not any("\ud800" <= character <= "\udfff" for character in value):
            return value
        case None | int() | TimeValue():
            return value
    raise SketchwoodError(
        f"parameter ${name} is {value!r:.60}. It must be valid text, a finite number, a boolean, a time, "
        "a date, None, or a list of those."
    )

"""An answer as a pandas data frame."""

import warnings
from typing import Any

import msgspec

from sketchwood.schemas.answers import Answer
from sketchwood.schemas.errors import SketchwoodError

_DTYPES = {"integer": "Int64", "number": "float64", "boolean": "boolean", "text": "str"}


def frame_of(answer: Answer) -> Any:
    """`attrs` has what the answer covers and its warnings, which are also raised as Python warnings."""
    try:
        import pandas as pd
    except ImportError as error:
        raise SketchwoodError("a data frame needs pandas: pip install pandas") from error

    def column(name: str, kind: str, values: list[Any]) -> Any:
        series = pd.Series(values, name=name, dtype=object)
        if kind in ("time", "date"):
            return pd.to_datetime(series, utc=True, format="ISO8601")
        too_large = kind == "integer" and any(value and abs(value) >= 2**63 for value in values)
        return series if too_large else series.astype(_DTYPES.get(kind, object))

    frame = pd.concat([column(*flat) for flat in answer.flat()], axis="columns")
    frame.attrs = {"covers": msgspec.to_builtins(answer.covers), "warnings": answer.warnings}
    for warning in answer.warnings:
        warnings.warn(warning, stacklevel=3)
    return frame

"""An answer as CSV that is safe to open in a spreadsheet."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from sketchwood.schemas.answers import Answer

# A spreadsheet would run such text as a formula. Some take the full-width signs for the plain ones.
_FORMULA_STARTS = tuple("=+-@\t\r\n＝＋－＠")
# The csv module leaves a lone carriage return unquoted, and some spreadsheets split at semicolons or tabs.
_SEPARATORS = re.compile(r'[",;\t\r\n]')


def csv_of(answer: Answer, shown: Callable[[str], str] = str) -> str:
    """With the columns of `Answer.flat`. `shown` is applied to all text."""

    def cell(value: Any) -> str:
        if isinstance(value, str):
            text = f"'{shown(value)}" if value.startswith(_FORMULA_STARTS) else shown(value)
        else:
            text = "" if value is None else msgspec.json.encode(value).decode()
        return '"' + text.replace('"', '""') + '"' if _SEPARATORS.search(text) else text

    columns = (map(cell, [name, *values]) for name, _, values in answer.flat())
    return "".join((",".join(row) or '""') + "\n" for row in zip(*columns, strict=True))

"""Users' values in messages."""

import json

from sketchwood.schemas.text import printable

_as_json = json.JSONEncoder(default=str, ensure_ascii=False).encode
_SHOWN = 60  # characters


def show(value: object) -> str:
    """A value as a message quotes it: short, and with no control characters."""
    try:
        text = _as_json(value)
    except (TypeError, ValueError, RecursionError):
        text = f"a {type(value).__name__}"
    return printable(text if len(text) <= _SHOWN else f"{text[:_SHOWN]}...")

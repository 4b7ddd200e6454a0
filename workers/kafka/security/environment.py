"""Reads the SKETCHWOOD_* variables. Errors name a variable and never show its value."""

import os
from collections.abc import Collection
from pathlib import Path

from sketchwood.schemas.errors import SketchwoodError, unknown

PREFIX = "SKETCHWOOD_"
_SWITCH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def setting(name: str) -> str | None:
    """An empty variable counts as unset, as templates often leave them."""
    return os.environ.get(PREFIX + name) or None


def switch(name: str) -> bool | None:
    if (value := setting(name)) is None:
        return None
    if value.lower() not in _SWITCH:
        raise SketchwoodError(f"{PREFIX}{name} must be true or false.")
    return _SWITCH[value.lower()]


def secret(name: str) -> str | None:
    """From the variable, or from the file that NAME_FILE names."""
    value, path = setting(name), setting(f"{name}_FILE")
    if path is None:
        return value
    if value is not None:
        raise SketchwoodError(f"set {PREFIX}{name} or {PREFIX}{name}_FILE, not both.")
    try:
        return Path(path).read_text("utf-8-sig").rstrip("\r\n") or None
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise SketchwoodError(f"cannot read the file that {PREFIX}{name}_FILE names: {cause}.") from None


def required(name: str, value: str | None, purpose: str) -> str:
    if value is None:
        raise SketchwoodError(f"{purpose} needs {PREFIX}{name}, which is not set.")
    return value


def variables_set(family: str, known: Collection[str]) -> list[str]:
    """Those of a family, such as TLS_. A misspelt one is refused, since it would weaken the connection."""
    found = sorted(name for name, value in os.environ.items() if value and name.startswith(PREFIX + family))
    names = [PREFIX + family + name for name in known]
    for name in found:
        if name not in names:
            raise SketchwoodError(f"there is {unknown('variable', name, names)}")
    return found

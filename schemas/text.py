"""Text from users' data, made safe to show, or to put in a pipeline file."""

import json
import re

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]")


def printable(text: str) -> str:
    """With escapes for whatever would move the cursor, change colours or fail to encode."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def as_toml(value: str | list[str]) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08X}" for c in text)


def as_toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else as_toml(name)

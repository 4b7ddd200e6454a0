"""Text from users' data, made safe to show."""

import re

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]")


def printable(text: str) -> str:
    """With escapes for whatever would move the cursor, change colours or fail to encode."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)

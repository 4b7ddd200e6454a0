"""Recognizes record keys that one of Java's serializers of numbers has written."""

from collections.abc import Sequence

import numpy as np

from sketchwood.schemas.stream import KeyFormat

_USUAL_DOUBLES = (1e-9, 1e15)  # as a long, each is over 4 * 10**18


def numbers_in(keys: Sequence[bytes | None], *, may_be_framed: bool) -> tuple[KeyFormat, list[object]] | None:
    """Their format, and each record's number."""
    given = [key for key in keys if key]
    lengths = set(map(len, given))
    if lengths not in ({4}, {8}) or all(key.decode(errors="surrogateescape").isprintable() for key in given):
        return None
    frames = {key[:5] for key in given}
    if may_be_framed and lengths == {8} and len(frames) == 1 and given[0][0] == 0 and any(given[0][:5]):
        return None  # a schema's id, and a short value
    key_format: KeyFormat = "int" if lengths == {4} else "long"
    values = np.frombuffer(b"".join(given), f">i{lengths.pop()}")
    if key_format == "long" and len(sizes := np.abs(values[values != 0].view(">f8"))):
        is_double = ((sizes > _USUAL_DOUBLES[0]) & (sizes < _USUAL_DOUBLES[1])).all()
        key_format, values = ("double", values.view(">f8")) if is_double else (key_format, values)
    numbers = iter(values.tolist())
    return key_format, [next(numbers) if key else None for key in keys]

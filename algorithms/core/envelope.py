"""The envelope of stored values: the msgpack array `[kind, version, value]`."""

from collections.abc import Callable
from typing import Any

import msgspec

from sketchwood.algorithms.core.errors import FormatError, check_format

_ENVELOPE = msgspec.msgpack.Decoder(tuple[str, int, msgspec.Raw])


def wrap(kind: str, version: int, value: object) -> bytes:
    return msgspec.msgpack.encode((kind, version, value))


def unwrap(kind: str, version: int, data: bytes, decode: Callable[[Any], Any], oldest: int | None) -> Any:
    """`decode` reads the value of every format from `oldest` to `version`, or of `version` alone."""
    try:
        found_kind, found_version, value = _ENVELOPE.decode(data)
        is_earlier = (oldest or version) <= found_version < version
        check_format(kind, version, found_kind, version if is_earlier else found_version)
        return decode(value)
    except FormatError:
        raise
    except (ValueError, TypeError, RecursionError) as error:
        raise FormatError(f"a stored {kind} is damaged: {error}") from error

"""Structs as stored bytes, with a kind and a format version."""

from typing import Any, Generic, TypeVar, cast

import msgspec

from sketchwood.algorithms.core.envelope import unwrap, wrap

T = TypeVar("T")


class StoredFormat(Generic[T]):
    """A new field with a default needs no new version. Versions from `oldest` on open as the same type."""

    def __init__(self, kind: str, version: int, value_type: Any, oldest: int | None = None) -> None:
        self._kind, self._version, self._oldest = kind, version, oldest
        self._decode = msgspec.msgpack.Decoder(value_type).decode

    def encode(self, value: T) -> bytes:
        return wrap(self._kind, self._version, value)

    def decode(self, data: bytes) -> T:
        return cast(T, unwrap(self._kind, self._version, data, self._decode, self._oldest))

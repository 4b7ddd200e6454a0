"""Structs as stored bytes, with a kind and a format version."""

from typing import Any, Generic, TypeVar

import msgspec

from sketchwood.algorithms.core.errors import FormatError, check_format

T = TypeVar("T")


class StoredFormat(Generic[T]):
    """The msgpack array `[kind, version, value]`. A new field with a default needs no new version."""

    def __init__(self, kind: str, version: int, value_type: Any) -> None:
        self._kind = kind
        self._version = version
        self._envelope = msgspec.msgpack.Decoder(tuple[str, int, msgspec.Raw])
        self._value: msgspec.msgpack.Decoder[T] = msgspec.msgpack.Decoder(value_type)

    def encode(self, value: T) -> bytes:
        return msgspec.msgpack.encode((self._kind, self._version, value))

    def decode(self, data: bytes) -> T:
        try:
            kind, version, value = self._envelope.decode(data)
            check_format(self._kind, self._version, kind, version)
            return self._value.decode(value)
        except msgspec.DecodeError as error:
            raise FormatError(f"a stored {self._kind} is damaged: {error}") from error

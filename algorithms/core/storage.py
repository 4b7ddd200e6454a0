"""Plain values and NumPy arrays as stored bytes. Nothing is ever unpickled."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import msgpack
import msgspec
import numpy as np

from sketchwood.algorithms.core.envelope import unwrap, wrap

_ARRAY = "\0array"


def pack(kind: str, version: int, state: Any) -> bytes:
    """Equal states give equal bytes."""
    return wrap(kind, version, msgspec.Raw(msgpack.packb(state, default=_encode_numpy)))


def unpack(kind: str, version: int, data: bytes, oldest: int | None = None) -> Any:
    decode = partial(msgpack.unpackb, object_hook=_decode_array, strict_map_key=False)
    return unwrap(kind, version, data, decode, oldest)


class Storable(ABC):
    """Gives a class `to_bytes`, `from_bytes` and pickling from its state as plain values and arrays."""

    format_version: ClassVar[int] = 1  # `_from_state` reads the earlier formats too

    @abstractmethod
    def _state(self) -> Any: ...

    @classmethod
    @abstractmethod
    def _from_state(cls, state: Any) -> Self: ...

    def to_bytes(self) -> bytes:
        return pack(type(self).__name__, self.format_version, self._state())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls._from_state(unpack(cls.__name__, cls.format_version, data, oldest=1))

    def __reduce__(self) -> tuple[Callable[[bytes], Self], tuple[bytes]]:
        return type(self).from_bytes, (self.to_bytes(),)


def _encode_numpy(value: object) -> object:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {_ARRAY: [value.dtype.str, value.shape, np.ascontiguousarray(value).reshape(-1).data]}
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"cannot store a {type(value).__name__}")


def _decode_array(mapping: dict[Any, Any]) -> object:
    if _ARRAY not in mapping:
        return mapping
    dtype, shape, data = mapping[_ARRAY]
    return np.frombuffer(data, dtype).reshape(shape).copy()

"""Scores are in every snapshot, and are mostly zeros and small whole numbers."""

import zlib
from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from sketchwood.algorithms.core.storage import pack, unpack

_FORMAT = "score arrays", 1


def compressed(arrays: Iterable[NDArray[Any]]) -> bytes:
    return zlib.compress(pack(*_FORMAT, list(arrays)), 4)


def decompressed(data: bytes) -> list[NDArray[Any]]:
    return list(unpack(*_FORMAT, zlib.decompress(data)))

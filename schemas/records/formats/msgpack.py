"""MessagePack maps."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from sketchwood.schemas.records.formats.base import map_all
from sketchwood.schemas.records.rows import Problems, printable
from sketchwood.schemas.records.shape import Shape


class MsgpackParser:
    def __init__(self, paths: Iterable[str]) -> None:
        self._shape = Shape(paths)
        self._decode = msgspec.msgpack.Decoder(self._shape.struct).decode

    def parse(self, payloads: Sequence[bytes], problems: Problems) -> dict[str, list[Any]]:
        def reject(position: int, error: Exception) -> Any:
            problems[position] = printable(f"not a msgpack map: {error}")
            return self._shape.blank

        return self._shape.columns(map_all(self._decode, payloads, reject))

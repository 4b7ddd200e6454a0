"""MessagePack maps."""

from collections.abc import Sequence
from typing import Any

import msgspec
import pyarrow as pa

from sketchwood.schemas.text import printable
from sketchwood.workers.input.records.formats.base import Layout, Parse, Write
from sketchwood.workers.input.records.map_all import map_all
from sketchwood.workers.input.records.raw import Raw, retyped
from sketchwood.workers.input.records.rows import Problems
from sketchwood.workers.input.records.shape import Shape, leaf_paths


class Msgpack:
    def parser(self, paths: Sequence[str]) -> Parse:
        shape = Shape(paths, msgspec.Raw)  # decoding would hide how wide a float is
        decode = msgspec.msgpack.Decoder(shape.struct).decode

        def parse(payloads: Sequence[bytes], problems: Problems) -> dict[str, Raw]:
            def reject(position: int, error: Exception) -> Any:
                problems[position] = printable(f"not a msgpack map: {error}")
                return shape.blank

            columns = shape.read(decode, payloads, reject)
            return {path: retyped(raw, pa.large_string(), _unchecked) for path, raw in columns.items()}

        return parse

    def writer(self, layout: Layout, subject: str) -> Write:
        return msgspec.msgpack.Encoder().encode

    def paths_in(self, payloads: Sequence[bytes]) -> list[str]:
        return leaf_paths(map_all(msgspec.msgpack.decode, payloads, lambda *_: None))


def _unchecked(texts: pa.Array) -> pa.Array:
    """Undecoded text may not be UTF-8. As bytes it is checked when a field reads it."""
    return texts.view(pa.large_binary())

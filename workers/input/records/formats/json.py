"""JSON objects, bare or in the schema registry's frame."""

import codecs
import json
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial
from operator import itemgetter
from typing import Any

import msgspec

from sketchwood.schemas.text import printable
from sketchwood.workers.input.records.formats.base import Layout, Parse, Write
from sketchwood.workers.input.records.map_all import map_all
from sketchwood.workers.input.records.raw import Raw
from sketchwood.workers.input.records.rows import Problems
from sketchwood.workers.input.records.shape import Shape, leaf_paths

# No JSON starts with these bytes, and JSON names its own fields, so the schema need not be fetched.
_FRAME_SIZES = {b"\0": 5, b"\1": 17}
_CONSTANTS = {"NaN": None, "Infinity": "Infinity", "-Infinity": "-Infinity"}
_encode = msgspec.json.Encoder(decimal_format="number").encode


class Json:
    def parser(self, paths: Sequence[str]) -> Parse:
        shape = Shape(paths)
        return partial(_parse, shape, msgspec.json.Decoder(shape.struct).decode)

    def writer(self, layout: Layout, subject: str) -> Write:
        return _encode

    def paths_in(self, payloads: Sequence[bytes]) -> list[str]:
        return leaf_paths(map_all(lambda p: msgspec.json.decode(_standard(p)), payloads, lambda *_: None))


def _parse(
    shape: Shape, decode: Callable[[bytes], Any], payloads: Sequence[bytes], problems: Problems
) -> dict[str, Raw]:
    def recover(position: int, error: Exception) -> Any:
        try:
            if (standard := _standard(payloads[position])) != payloads[position]:
                return decode(standard)
        except (ValueError, ArithmeticError, RecursionError, msgspec.MsgspecError) as second_error:
            error = second_error
        problems[position] = _reason(error)
        return shape.blank

    return shape.read(decode, _without_common_frame(payloads), recover)


def _standard(payload: bytes) -> bytes:
    """Without a frame or byte-order mark, and without the NaN that Python writes and JSON does not allow."""
    payload = payload[_FRAME_SIZES.get(payload[:1], 0) :].removeprefix(codecs.BOM_UTF8)
    if b"NaN" in payload or b"Infinity" in payload:
        return _encode(json.loads(payload, parse_constant=_CONSTANTS.get, parse_float=Decimal))
    return payload


def _without_common_frame(payloads: Sequence[bytes]) -> Sequence[bytes]:
    if payloads and (size := _FRAME_SIZES.get(payloads[0][:1])):
        marks = set(map(itemgetter(slice(1)), payloads))
        if len(marks) == 1:
            return list(map(itemgetter(slice(size, None)), payloads))
        return [payload[_FRAME_SIZES.get(payload[:1], 0) :] for payload in payloads]
    return payloads


def _reason(error: Exception) -> str:
    if isinstance(error, UnicodeError):
        return "not valid JSON: the text is not UTF-8"
    if isinstance(error, msgspec.ValidationError):
        return printable(f"not the expected JSON: {error}")
    return printable(f"not valid JSON: {str(error).removeprefix('JSON is malformed: ')}")

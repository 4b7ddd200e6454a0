"""JSON objects, bare or in the schema registry's frame."""

import codecs
import json
import re
from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import msgspec

from sketchwood.schemas.text import printable
from sketchwood.workers.input.records.formats.base import Layout, Parse, Write
from sketchwood.workers.input.records.formats.connect import by_own_schemas, with_whole_decimals
from sketchwood.workers.input.records.map_all import map_all
from sketchwood.workers.input.records.raw import Raw
from sketchwood.workers.input.records.rows import Problems
from sketchwood.workers.input.records.shape import Shape, leaf_paths

# No JSON starts with these bytes, and JSON names its own fields, so the schema need not be fetched.
_FRAME_SIZES = {b"\0": 5, b"\1": 17}
_CONSTANTS = {"NaN": None, "Infinity": "Infinity", "-Infinity": "-Infinity"}
# Python writes NaN, and JavaScript half a surrogate pair when text is cut inside an emoji.
_REFUSED_BY_MSGSPEC = re.compile(rb"NaN|Infinity|\\u[dD][89a-fA-F]")
UNREADABLE = (ValueError, ArithmeticError, RecursionError, msgspec.MsgspecError)
_ANY = msgspec.json.Decoder()
_encode = msgspec.json.Encoder(decimal_format="number").encode


class Json:
    def parser(self, paths: Sequence[str]) -> Parse:
        shape = Shape(paths)
        return partial(_parse, shape, msgspec.json.Decoder(shape.struct))

    def writer(self, layout: Layout, subject: str) -> Write:
        return _encode

    def paths_in(self, payloads: Sequence[bytes]) -> list[str]:
        def recover(position: int, _: Exception) -> Any:
            return map_all(parse_whole, [payloads[position]], lambda *_: None)[0]

        records = map_all(_ANY.decode, payloads, recover)
        return with_whole_decimals(leaf_paths(records), _without_common_frame(payloads))


def parse_whole(payload: bytes) -> Any:
    return _leniently(_ANY, payload)


def _parse(
    shape: Shape, decoder: msgspec.json.Decoder[Any], payloads: Sequence[bytes], problems: Problems
) -> dict[str, Raw]:
    def recover(position: int, _: Exception) -> Any:
        try:
            return _leniently(decoder, payloads[position])
        except UNREADABLE as error:
            problems[position] = _reason(error)
            return shape.blank

    bodies = _without_common_frame(payloads)
    return by_own_schemas(shape.read(decoder.decode, bodies, recover), bodies)


def _leniently(decoder: msgspec.json.Decoder[Any], payload: bytes) -> Any:
    """After any frame or byte-order mark. Only a field that reads a bad value then objects to it."""
    payload = payload[_FRAME_SIZES.get(payload[:1], 0) :].removeprefix(codecs.BOM_UTF8)
    if not _REFUSED_BY_MSGSPEC.search(payload):
        return decoder.decode(payload)
    record = json.loads(payload.decode(errors="surrogateescape"), parse_constant=_CONSTANTS.get)
    return msgspec.convert(record, decoder.type)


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

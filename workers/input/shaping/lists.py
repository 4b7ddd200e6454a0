"""Reads the elements of one list in each record, in every format."""

import codecs
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from sketchwood.schemas.stream import WHOLE_RECORD
from sketchwood.schemas.text import printable
from sketchwood.workers.input.records.formats import format_named
from sketchwood.workers.input.records.formats.base import Parse
from sketchwood.workers.input.records.map_all import map_all
from sketchwood.workers.input.records.registry import Registry
from sketchwood.workers.input.shaping.explode import ITSELF, Elements, Exploder
from sketchwood.workers.input.shaping.second_look import forgiving_parser

ReadLists = Callable[[Sequence[bytes], dict[int, str]], Elements]  # adds unreadable records to the problems

_FRAME_SIZES = {b"\0": 5, b"\1": 17}
_UNREADABLE = (ValueError, RecursionError, msgspec.MsgspecError)


def list_reader(record_format: str, registry: Registry | None, exploder: Exploder, path: str) -> ReadLists:
    """A value that is not a list is taken for a list of one, and null for an empty list."""
    paths = list(dict.fromkeys(exploder.in_element.values()))
    named = format_named(record_format, registry)
    if registry is not None and record_format not in ("json", "msgpack"):
        from sketchwood.workers.input.shaping.schema_lists import schema_list_reader

        return schema_list_reader(record_format, registry, path, paths, exploder.has_values)
    lists = (_JsonLists if record_format == "json" else _Lists)(path)
    return partial(_read, lists, forgiving_parser(named, paths, exploder.deciding), exploder.has_values)


class _Lists:
    """In msgpack. Elements stay bytes, so that they are parsed as any record is."""

    codec: Any = msgspec.msgpack
    wrapping = msgspec.msgpack.encode({ITSELF: None})[:-1], b""

    def __init__(self, path: str) -> None:
        self._path = path
        self._members = self.codec.Decoder(dict[str, msgspec.Raw] | None).decode
        self._items = self.codec.Decoder(list[msgspec.Raw] | None).decode

    def elements(self, payload: bytes) -> list[Any]:
        found, path = payload, "" if self._path == WHOLE_RECORD else self._path
        while path:
            members = self._members(found) or {}
            head, _, path = (path, "", "") if path in members else path.partition(".")
            if head not in members:
                return []
            found = members[head]
        try:
            return self._items(found) or []
        except msgspec.ValidationError:
            return self.single(bytes(found))

    def single(self, value: bytes) -> list[Any]:
        return [value]

    def recover(self, payload: bytes) -> list[Any] | None:
        """None if it has no readable list. As an element, the parser will say what is wrong with it."""
        return [payload] if self._path == WHOLE_RECORD else None


class _JsonLists(_Lists):
    codec = msgspec.json
    wrapping = b'{"%s":' % ITSELF.encode(), b"}"

    def single(self, value: bytes) -> list[Any]:
        lines = [line for line in map(bytes.strip, value.splitlines()) if line]
        return lines if self._path == WHOLE_RECORD and len(lines) > 1 and _is_json(lines[0]) else [value]

    def recover(self, payload: bytes) -> list[Any] | None:
        bare = payload[_FRAME_SIZES.get(payload[:1], 0) :].removeprefix(codecs.BOM_UTF8)
        with suppress(*_UNREADABLE):
            return self.elements(bare)
        with suppress(*_UNREADABLE):  # it may have NaN, or half a surrogate pair, in one element
            found, path = json.loads(bare), "" if self._path == WHOLE_RECORD else self._path
            while path and isinstance(found, dict):
                head, _, path = (path, "", "") if path in found else path.partition(".")
                found = found.get(head)
            if found is None:
                return []
            if not path:
                return [json.dumps(item).encode() for item in (found if isinstance(found, list) else [found])]
        return super().recover(payload)


def _is_json(text: bytes) -> bool:
    try:
        json.loads(text)
    except _UNREADABLE:
        return False
    return True


def _read(
    lists: _Lists, parse: Parse, has_values: bool, payloads: Sequence[bytes], unreadable: dict[int, str]
) -> Elements:
    def recover(position: int, error: Exception) -> list[Any]:
        if (elements := lists.recover(payloads[position])) is None:
            unreadable.setdefault(position, printable(f"not a record with the list to explode: {error}"))
        return elements or []

    found = map_all(lists.elements, payloads, recover)
    elements = list(map(bytes, chain.from_iterable(found)))
    if has_values:
        elements = [element.join(lists.wrapping) for element in elements]
    problems: dict[int, str] = {}
    return Elements(np.fromiter(map(len, found), np.int64, len(found)), parse(elements, problems), problems)

"""The record formats."""

from collections.abc import Iterable

from sketchwood.schemas.records.formats.base import Parser
from sketchwood.schemas.records.formats.json import JsonParser
from sketchwood.schemas.records.formats.msgpack import MsgpackParser


def parser_for(format: str, paths: Iterable[str], registry: object) -> Parser:
    return {"json": JsonParser, "msgpack": MsgpackParser}[format](paths)

"""The hashes that name stored state. State is never shared between two meanings."""

from hashlib import blake2b

import msgspec

from sketchwood.schemas.model import Model
from sketchwood.schemas.rollup import Rollup
from sketchwood.schemas.stream import Stream, condition_column

ID_SIZE = 8


def fields_of(settings: Rollup | Model) -> list[str]:
    return list(dict.fromkeys(use.field for use in settings.uses()))


def state_id(stream: Stream, settings: Rollup | Model, *more: object) -> bytes:
    columns, meaning = fields_of(settings), settings.meaning
    if settings.where is not None:
        meaning["where"] = condition = condition_column(settings.where)
        columns.append(condition)
    return digest([*meaning_of(stream, columns), meaning, *more])


def meaning_of(stream: Stream, fields: list[str]) -> list[object]:
    return [stream.name, stream.topic, stream.reading_of(fields)]


def digest(value: object) -> bytes:
    return blake2b(msgspec.json.encode(value, order="sorted"), digest_size=ID_SIZE).digest()

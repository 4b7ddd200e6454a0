"""A rollup or model together with its stream, under the hash that names its stored state."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b

import msgspec

from sketchwood.schemas.model import Model
from sketchwood.schemas.rollup import Rollup
from sketchwood.schemas.stream import Stream

ID_SIZE = 8


@dataclass(frozen=True, eq=False)
class RollupDefinition:
    stream: Stream
    rollup: Rollup

    @cached_property
    def id(self) -> bytes:
        return _hash(self.stream, self.rollup, unhashed=("keep",))

    def __str__(self) -> str:
        return f"streams.{self.stream.name}.rollups[{self.stream.rollups.index(self.rollup)}]"


@dataclass(frozen=True, eq=False)
class ModelDefinition:
    stream: Stream
    model: Model

    @cached_property
    def id(self) -> bytes:
        return _hash(self.stream, self.model, unhashed=("output",))

    def __str__(self) -> str:
        return f"models.{self.model.name}"


Definition = RollupDefinition | ModelDefinition


def fields_of(settings: Rollup | Model) -> list[str]:
    return list(dict.fromkeys(use.field for use in settings.uses()))


def _hash(stream: Stream, settings: Rollup | Model, unhashed: tuple[str, ...]) -> bytes:
    table = msgspec.to_builtins(settings, enc_hook=int)
    hashed = {key: value for key, value in table.items() if key not in unhashed}
    meaning = [stream.name, stream.topic, stream.reading_of(fields_of(settings)), hashed]
    return blake2b(msgspec.json.encode(meaning, order="sorted"), digest_size=ID_SIZE).digest()

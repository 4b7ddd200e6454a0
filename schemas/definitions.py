"""A rollup or model together with its stream, under the hash that names its stored state."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from sketchwood.schemas.model import Model
from sketchwood.schemas.rollup import Rollup
from sketchwood.schemas.state_ids import digest, meaning_of, state_id
from sketchwood.schemas.stream import Stream

SHARDS = 4


@dataclass(frozen=True, eq=False)
class RollupDefinition:
    stream: Stream
    rollup: Rollup

    @cached_property
    def id(self) -> bytes:
        return state_id(self.stream, self.rollup)

    @property
    def shards(self) -> int:
        """How many aggregators can share it, each with the groups of some hashes."""
        return SHARDS if self.rollup.by else 1

    def __str__(self) -> str:
        return f"streams.{self.stream.name}.rollups[{self.stream.rollups.index(self.rollup)}]"


@dataclass(frozen=True, eq=False)
class ModelDefinition:
    """With late labels, `stream` has the label among its fields, as the joined rows do."""

    stream: Stream
    model: Model
    pipeline: str
    label_stream: Stream | None = None
    folder: str = ""  # the pipeline file's, where relative paths begin
    shards: ClassVar[int] = 1

    @cached_property
    def id(self) -> bytes:
        labels = [meaning_of(side.stream, [side.id_field, *side.fields]) for side in self.sides[1:]]
        return state_id(self.stream, self.model, *labels)

    @cached_property
    def sides(self) -> tuple["JoinSide", ...]:
        model = self.model
        if model.labels is None or self.label_stream is None:
            return ()
        return (
            JoinSide(self.stream, self, False, str(model.id), list(model.features)),
            JoinSide(self.label_stream, self, True, model.labels.id or str(model.id), [str(model.label)]),
        )

    @property
    def join_topic(self) -> str:
        return f"{self.pipeline}.join-{self.model.name}-{self.id.hex()[:8]}"

    @property
    def drift_topic(self) -> str:
        return f"{self.pipeline}.drift"

    @property
    def updates_topic(self) -> str:
        return f"{self.pipeline}.models"

    def __str__(self) -> str:
        return f"models.{self.model.name}"


@dataclass(frozen=True, eq=False)
class JoinSide:
    """The rows, or the labels, of a model whose labels come late."""

    stream: Stream
    of: ModelDefinition
    is_labels: bool
    id_field: str
    fields: list[str]

    @cached_property
    def id(self) -> bytes:
        return digest([self.of.id, self.is_labels])

    def __str__(self) -> str:
        return f"{self.of}, reading {self.stream.name}"


Definition = RollupDefinition | ModelDefinition
StreamUser = Definition | JoinSide


def users_for(definition: Definition) -> tuple[StreamUser, ...]:
    return (isinstance(definition, ModelDefinition) and definition.sides) or (definition,)

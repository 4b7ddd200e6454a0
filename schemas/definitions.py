"""A rollup or model together with its stream, under the hash that names its stored state."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.model import Model
from sketchwood.schemas.rollup import Rollup
from sketchwood.schemas.state_ids import digest, fields_of, meaning_of, state_id
from sketchwood.schemas.stream import Stream

SHARDS = 4

_LABEL_TYPES = {"text": (str,), "number": (int, float), "integer": (int,), "boolean": (bool,)}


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

    def __post_init__(self) -> None:
        labels, outcome = self.model.labels, str(self.model.outcome)
        if labels and labels.default is not None:
            kind, default = self.stream.fields[outcome], labels.default
            if type(default) not in _LABEL_TYPES[kind] or not _is_a_value(default):
                problem = f'"{outcome}" is {kind}, and cannot be {json.dumps(default)}.'
                raise SketchwoodError(f"{self}.labels.default: {problem}")

    @cached_property
    def id(self) -> bytes:
        labels = [meaning_of(side.stream, [str(side.id_field), *side.fields]) for side in self.sides[1:]]
        return state_id(self.stream, self.model, *labels)

    @cached_property
    def sides(self) -> tuple["JoinSide", ...]:
        """What reaches its learners through a join topic: the rows, and any late labels."""
        model = self.model
        if model.labels is None or self.label_stream is None:
            return (JoinSide(self.stream, self, False, None, fields_of(model)),) if model.learners else ()
        fields = [*dict.fromkeys([*model.features, *filter(None, [model.weight])])]
        return (
            JoinSide(self.stream, self, False, model.id, fields),
            JoinSide(self.label_stream, self, True, model.labels.id or model.id, [str(model.outcome)]),
        )

    @property
    def is_on_one_clock(self) -> bool:
        """Whether rows and labels both have a time field, or both go by their records' timestamps."""
        return len({side.stream.time is None for side in self.sides}) <= 1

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
    """The rows, or the late labels, on their way to a model's learners."""

    stream: Stream
    of: ModelDefinition
    is_labels: bool
    id_field: str | None  # joins a label to its row
    fields: list[str]

    @cached_property
    def id(self) -> bytes:
        return digest([self.of.id, self.is_labels])

    def __str__(self) -> str:
        return f"{self.of}, reading {self.stream.name}"


Definition = RollupDefinition | ModelDefinition
StreamUser = Definition | JoinSide


def _is_a_value(label: str | float) -> bool:
    return label != "" if isinstance(label, str) else abs(label) < 2**63


def users_for(definition: Definition) -> tuple[StreamUser, ...]:
    return (isinstance(definition, ModelDefinition) and definition.sides) or (definition,)

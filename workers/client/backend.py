"""What can be asked of a pipeline, wherever its state is."""

from typing import Any, NamedTuple, Protocol

from sketchwood.schemas.answers import Answer
from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.parameters import Parameters


class StoredModel(NamedTuple):
    version: int
    data: bytes | None  # None before any partition has sent a model


class Backend(Protocol):
    def query(self, sql: str, parameters: Parameters) -> Answer: ...
    def definition(self, model: str) -> ModelDefinition: ...
    def describe(self, model: str) -> dict[str, Any]: ...

    def stored_model(self, model: str, *, served: bool = False) -> StoredModel:
        """The one that is learning. If `served`, a model file where one is served in its place."""

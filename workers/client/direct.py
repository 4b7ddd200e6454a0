"""Answers from state that this process can read."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from threading import Event
from typing import Any, TypeVar

from sketchwood.schemas.answers import Answer
from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.parameters import Parameters
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.agents.model_report import describe_model
from sketchwood.workers.client.backend import StoredModel
from sketchwood.workers.models.saved import saved_for
from sketchwood.workers.state.store import BrokenCheckpointError

T = TypeVar("T")
_RETRIES = 2


class Direct:
    def __init__(
        self, pipeline: Pipeline, open_view: Callable[[], AbstractContextManager[GlobalView]]
    ) -> None:
        self.pipeline = pipeline
        self.open_view = open_view

    def query(self, sql: str, parameters: Parameters | None = None, stop: Event | None = None) -> Answer:
        from sketchwood.workers.advice.asking import answer_or_advise  # sqlglot is slow to import

        return self._ask(lambda view: answer_or_advise(self.pipeline, view, sql, parameters, stop))

    def definition(self, model: str) -> ModelDefinition:
        return self.pipeline.model(model)

    def describe(self, model: str) -> dict[str, Any]:
        definition = self.pipeline.model(model)
        return self._ask(lambda view: describe_model(view, definition))

    def stored_model(self, model: str, *, served: bool = False) -> StoredModel:
        definition = self.pipeline.model(model)
        if served and (pinned := saved_for(definition, "serve")):
            return StoredModel(pinned.version, pinned.to_bytes())
        stored = self._ask(lambda view: StoredModel(view.model_version(definition), view.model(definition)))
        if served and stored.data is None and (start := saved_for(definition, "start_from")):
            return StoredModel(0, start.to_bytes())
        return stored

    def _ask(self, question: Callable[[GlobalView], T]) -> T:
        """Kafka may compact a page away while it is being read. A newer view has its successor."""
        for _ in range(_RETRIES):
            with suppress(BrokenCheckpointError), self.open_view() as view:
                return question(view)
        with self.open_view() as view:
            return question(view)

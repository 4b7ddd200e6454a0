"""Answers from state that this process can read."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from sketchwood.schemas.answers import Answer
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.agents.model_report import describe_model
from sketchwood.workers.client.backend import StoredModel


class Direct:
    def __init__(
        self, pipeline: Pipeline, open_view: Callable[[], AbstractContextManager[GlobalView]]
    ) -> None:
        self.pipeline = pipeline
        self.open_view = open_view

    def query(self, sql: str) -> Answer:
        from sketchwood.workers.sql import answer  # sqlglot is slow to import

        with self.open_view() as view:
            return answer(self.pipeline, view, sql)

    def describe(self, model: str) -> dict[str, Any]:
        definition = self.pipeline.model(model)
        with self.open_view() as view:
            return describe_model(view, definition)

    def stored_model(self, model: str) -> StoredModel:
        definition = self.pipeline.model(model)
        with self.open_view() as view:
            return StoredModel(view.model_version(definition), view.model(definition))

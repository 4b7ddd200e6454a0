"""SHOW TABLES and DESCRIBE: what can be asked."""

from typing import Any

from sketchwood.schemas.answers import Answer
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.schemas.rollup import Rollup
from sketchwood.schemas.stream import Stream
from sketchwood.workers.rollups.summaries import BY_SETTING
from sketchwood.workers.sql.tree import types_of

_ANSWERS = {"by": "WHERE, GROUP BY"} | {setting: kinds[0].described for setting, kinds in BY_SETTING.items()}


def show_tables(pipeline: Pipeline) -> Answer:
    rows = [[name, stream.topic, len(stream.rollups)] for name, stream in pipeline.streams.items()]
    return _table(["name", "topic", "rollups"], ["text", "text", "integer"], rows)


def describe_stream(stream: Stream) -> Answer:
    """A row for each column and rollup that keeps it."""
    rows: list[list[Any]] = []
    for column, kind in types_of(stream).items():
        uses = [(index, _answers(rollup, column, kind)) for index, rollup in enumerate(stream.rollups)]
        kept = [[column, kind, index, answers] for index, answers in uses if answers]
        rows += kept or [[column, kind, None, None]]
    return _table(
        ["column_name", "column_type", "rollup", "answers"], ["text", "text", "integer", "text"], rows
    )


def _table(names: list[str], types: list[str], rows: list[list[Any]]) -> Answer:
    return Answer(columns=names, types=types, rows=rows, bounds=[[None] * len(names) for _ in rows])


def _answers(rollup: Rollup, column: str, kind: str) -> str:
    if kind == "time":
        kept = f", kept for {rollup.keep}" if rollup.keep else ""
        return (
            f"min, max, WHERE and GROUP BY in buckets of {rollup.every}{kept}" if rollup.every else "min, max"
        )
    answers = []
    for use in rollup.uses():
        if use.field == column:
            setting, _, key = use.setting.partition(".")
            answers += (f"{_ANSWERS['totals']}, sum for each {key}" if key else _ANSWERS[setting]).split(", ")
    return ", ".join(dict.fromkeys(answers))

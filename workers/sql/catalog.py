"""SHOW TABLES and DESCRIBE: what can be asked."""

from sketchwood.schemas.rollup import Rollup
from sketchwood.schemas.stream import Stream
from sketchwood.workers.rollups.summaries import BY_SETTING
from sketchwood.workers.sql.binding import types_of
from sketchwood.workers.sql.bounded import Value
from sketchwood.workers.sql.context import Context
from sketchwood.workers.sql.results import ResultTable

_ANSWERS = {"by": "WHERE, GROUP BY"} | {setting: kinds[0].described for setting, kinds in BY_SETTING.items()}


def show_tables(context: Context) -> ResultTable:
    rows = [[name, stream.topic, len(stream.rollups)] for name, stream in context.pipeline.streams.items()]
    return ResultTable(["name", "topic", "rollups"], ["text", "text", "integer"], rows)


def describe_stream(stream: Stream) -> ResultTable:
    """A row for each column and rollup that keeps it, since one SELECT reads one rollup."""
    rows: list[list[Value]] = []
    for column, kind in types_of(stream).items():
        uses = [(index, _answers(rollup, column, kind)) for index, rollup in enumerate(stream.rollups)]
        kept = [[column, kind, index, answers] for index, answers in uses if answers]
        rows += kept or [[column, kind, None, None]]
    return ResultTable(
        ["column_name", "column_type", "rollup", "answers"], ["text", "text", "integer", "text"], rows
    )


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

"""Queries that a pipeline's rollups can answer, for the page's SQL box."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sqlglot import exp

from sketchwood.schemas.definitions import RollupDefinition
from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.summary_kinds import SUMMARY_KINDS
from sketchwood.workers.client.direct import Direct
from sketchwood.workers.rollups.summaries import ANSWERED_BY, BY_SETTING
from sketchwood.workers.rollups.summary import ExactSummary

_STEPS_S = (1, 10, 60, 600, 3600, 6 * 3600, 86_400)
_UNITS_S = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_MOST_POINTS = 120
_MOST_ROLLUPS = 4

Example = tuple[str, str]  # a title and its SQL


def examples(direct: Direct) -> list[dict[str, str]]:
    streams = direct.pipeline.streams
    rollups = [rollup for stream in streams for rollup in direct.pipeline.rollups_of(stream)]
    found: dict[str, str] = {}
    for definition in rollups[:_MOST_ROLLUPS]:
        prefix = f"{definition.stream.name}: " if len(streams) > 1 else ""
        for part in (_of_sketches(definition), _over_time(definition, direct), _overlap(definition, direct)):
            with suppress(SketchwoodError):  # such as lost data: the page must still open, and say so
                for title, sql in part:
                    found.setdefault(prefix + title, sql)
    found["What can I ask?"] = f"DESCRIBE {_name(next(iter(streams)))}"
    return [{"title": title, "sql": sql} for title, sql in found.items()]


def _of_sketches(definition: RollupDefinition) -> Iterator[Example]:
    rollup, source = definition.rollup, f"FROM {_name(definition.stream.name)}"
    by, lead, grouped = "", "", ""
    if rollup.by:
        by, lead = f" by {rollup.by[0]}", f"{_name(rollup.by[0])}, "
        grouped = f"\nGROUP BY {_name(rollup.by[0])} ORDER BY 1 LIMIT 20"
    kinds = sorted((kinds[0] for kinds in BY_SETTING.values()), key=lambda k: issubclass(k, ExactSummary))
    first_fields: dict[tuple[str, str], str] = {}
    for kind in kinds:
        if kind.example and (fields := rollup.listed(kind.setting)):
            first_fields.setdefault(kind.example, fields[0])
    for (title, select), field in first_fields.items():
        measure = select.format(field=_name(field), alias=_name(f"{title.split()[0].lower()}_{field}"))
        yield title.format(name=field) + by, f"SELECT {lead}{measure}\n{source}{grouped}"
    for field in rollup.listed("frequent")[:1]:
        top = f"GROUP BY {_name(field)} ORDER BY 2 DESC LIMIT 10"
        yield f"Top {field}", f"SELECT {_name(field)}, count(*) AS n\n{source}\n{top}"
    yield f"Rows{by}", f"SELECT {lead}count(*) AS n\n{source}{grouped}"


def _over_time(definition: RollupDefinition, direct: Direct) -> Iterator[Example]:
    rollup, stream = definition.rollup, definition.stream
    if not rollup.every or _STEPS_S[-1] * SECOND % rollup.every:  # time_bucket would cut across buckets
        return
    with direct.open_view() as view:
        start, end = view.coverage(definition).span or (0, 0)
    interval = _interval(rollup.every, end - start)
    settings = (kind.setting for kind in ANSWERED_BY["distinct"] if not SUMMARY_KINDS[kind.setting].keyed)
    field = next((field for setting in settings for field in rollup.listed(setting)), None)
    measure = f"count(DISTINCT {_name(field)})" if field else "count(*)"
    bucket = f"time_bucket(INTERVAL '{interval}', {_name(stream.time_column)}) AS bucket"
    title = f"Distinct {field} over time" if field else "Rows over time"
    yield title, f"SELECT {bucket}, {measure} AS n\nFROM {_name(stream.name)}\nGROUP BY 1 ORDER BY 1 DESC"


def _overlap(definition: RollupDefinition, direct: Direct) -> Iterator[Example]:
    """Of the two busiest groups."""
    rollup, source = definition.rollup, f"FROM {_name(definition.stream.name)}"
    if not (rollup.by and rollup.listed("distinct")):
        return
    by, field = _name(rollup.by[0]), rollup.listed("distinct")[0]
    busiest = direct.query(f"SELECT {by}, count(*) {source} GROUP BY 1 ORDER BY 2 DESC LIMIT 3").rows
    values = [_literal(value) for value, _ in busiest if value is not None]
    if len(values) > 1:
        first, second = (f"SELECT {_name(field)} {source} WHERE {by} = {value}" for value in values[:2])
        yield f"Overlap of {field}", f"SELECT count(*) AS in_both FROM (\n  {first}\n  INTERSECT {second})"


def _interval(every: int, span: int) -> str:
    steps = [step for step in _STEPS_S if step * SECOND % every == 0]
    seconds = next((step for step in steps if span <= step * SECOND * _MOST_POINTS), steps[-1])
    unit, size = next((unit, size) for unit, size in _UNITS_S.items() if seconds % size == 0)
    return f"{seconds // size} {unit}{'s' * (seconds != size)}"


def _name(name: str) -> str:
    return exp.to_identifier(name).sql("duckdb")


def _literal(value: Any) -> str:
    return exp.convert(value).sql("duckdb")

"""Drafts the pipeline that answers a file of queries, for `sketchwood init --queries`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from textwrap import wrap

import numpy as np
import pyarrow.compute as pc
import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.expressions import quoted
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.schemas.stream import Stream
from sketchwood.schemas.text import printable
from sketchwood.workers.advice.lines import PipelineLines
from sketchwood.workers.advice.merging import fewest_rollups
from sketchwood.workers.advice.outline import Outline, outline_of
from sketchwood.workers.advice.queries import NamedQuery
from sketchwood.workers.advice.sampled import SampledTerms
from sketchwood.workers.advice.sizes import as_size
from sketchwood.workers.advice.trial import try_queries
from sketchwood.workers.input.drafting.draft import Wishes, draft_pipeline
from sketchwood.workers.input.drafting.profile import MOSTLY
from sketchwood.workers.input.drafting.sample import InputSample
from sketchwood.workers.input.records.rows import RowReader
from sketchwood.workers.sql import needs_of

_DATE = r"\d{4}-\d\d-\d\d"
_TIME_PATTERNS = {"DATE": _DATE, "TIMESTAMPTZ": rf"{_DATE}[T ]\d\d:\d\d[\d:.+Z-]*"}


def table_of(queries: Iterable[NamedQuery], default: str) -> str:
    """The name by which the queries know the stream: `default` if they use it, or else their commonest."""
    tables: Counter[str] = Counter()
    for tree in _trees(queries):
        own = {"", *(cte.alias.casefold() for cte in tree.find_all(exp.CTE))}
        tables.update(table.name for table in tree.find_all(exp.Table) if table.name.casefold() not in own)
    is_used = not tables or default.casefold() in map(str.casefold, tables)
    return default if is_used else tables.most_common(1)[0][0]


def draft_for_queries(
    sample: InputSample, wishes: Wishes, queries: Sequence[NamedQuery]
) -> tuple[str, dict[NamedQuery, str]]:
    """The pipeline file, and why it does not answer some of the queries."""
    columns = [column.parts for tree in _trees(queries) for column in tree.find_all(exp.Column)]
    # In a.b, a is a table or else the start of a nested field's name.
    names = (".".join(part.name for part in parts[at:]) for parts in columns for at in range(len(parts)))
    wishes = replace(wishes, used=frozenset(["*", *map(str.casefold, names)]))
    (stream,) = parse_pipeline(draft_pipeline(sample, wishes)).streams.values()
    times = _other_times(stream, _batch_of(sample, stream), wishes.used)
    bare = parse_pipeline(draft_pipeline(sample, replace(wishes, derive=times)))
    stream = bare.stream(stream.name)
    terms = SampledTerms(stream, _batch_of(sample, stream))

    outlines: dict[tuple[NamedQuery, int], Outline] = {}
    refusals: dict[NamedQuery, str] = {}
    for query in queries:
        try:
            needed = [outline_of(need, terms) for need in needs_of(bare, query.sql)]
            outlines.update({(query, at): outline for at, outline in enumerate(needed)})
        except SketchwoodError as error:
            refusals[query] = str(error)

    def draft() -> tuple[str, dict[NamedQuery, str]]:
        rollups = fewest_rollups(outlines, terms) or [(Outline(), [])]
        lines = PipelineLines((outline for outline, _ in rollups), terms)
        text = draft_pipeline(sample, replace(wishes, derive=times | lines.derived))
        for outline, keys in rollups:
            text += "\n" + _comment(_purpose(outline, {query.line for query, _ in keys}, terms))
            text += "".join(f"{line}\n" for line in lines.rollup(outline))
        pipeline = parse_pipeline(text)
        tried = try_queries(pipeline, queries, {stream.name: _batch_of(sample, pipeline.stream(stream.name))})
        return text, {query: refusals.get(query, refusal) for query, refusal in tried if refusal}

    # Some queries are refused only once there are rows, such as one that lists more values than a sketch has.
    text, refused = draft()
    if wasted := [key for key in outlines if key[0] in refused]:
        outlines, refusals = {key: outlines[key] for key in outlines if key not in wasted}, refused
        text, refused = draft()
    if refused:
        text += "\n" + _comment("Nothing here answers these queries.")
        text += "".join(_comment(f"{query}: {refusal}", "- ") for query, refusal in refused.items())
    return text, refused


def _trees(queries: Iterable[NamedQuery]) -> Iterable[exp.Expr]:
    for query in queries:
        with suppress(SqlglotError, RecursionError):  # the engine will say what is wrong
            yield sqlglot.parse_one(query.sql, dialect="duckdb")


def _batch_of(sample: InputSample, stream: Stream) -> Batch:
    raw = {field: sample.columns[path] for field, path in stream.inputs.items()}
    offsets = np.arange(sample.rows)
    batch = RowReader(stream).read(raw, offsets, {}, None if stream.time else 0 * offsets)
    if not len(batch):
        raise SketchwoodError("no row of the sample can be read. Run `init` without --queries, then `check`.")
    return batch


def _other_times(stream: Stream, sample: Batch, used: frozenset[str]) -> dict[str, str]:
    """Casts for the fields beside the event time that hold times, which queries take for such."""
    casts = {}
    for field, kind in stream.fields.items():
        if kind == "text" and field.casefold() in used and len(texts := sample.columns[field].drop_null()):
            for sql_type, pattern in _TIME_PATTERNS.items():
                if pc.match_substring_regex(texts, f"^{pattern}$").true_count >= MOSTLY * len(texts):
                    casts[field] = f"TRY_CAST({quoted(field)} AS {sql_type})"
    return casts


def _purpose(outline: Outline, lines: set[int], terms: SampledTerms) -> str:
    listed = ", ".join(map(str, sorted(lines)))
    served = f"the queries at lines {listed}" if len(lines) > 1 else f"the query at line {listed}"
    size = as_size(terms.footprint(outline).bytes)
    return f"For {served if lines else 'count(*)'}. About {size} in {terms.days:.0f} days like the sample."


def _comment(text: str, bullet: str = "") -> str:
    plain = printable(" ".join(text.split()))
    lines = wrap(plain, 106, initial_indent=bullet, subsequent_indent=" " * len(bullet))
    return "".join(f"# {line}\n" for line in lines)

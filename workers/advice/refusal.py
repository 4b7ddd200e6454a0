"""Words the advice for a query that no rollup answers."""

from collections.abc import Callable, Sequence

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.schemas.stream import Stream
from sketchwood.schemas.text import as_toml
from sketchwood.workers.advice.lines import PipelineLines
from sketchwood.workers.advice.outline import Outline, outline_of
from sketchwood.workers.advice.sizes import as_size, cell_bytes
from sketchwood.workers.advice.terms import KnownTerms
from sketchwood.workers.sql.needs import Need


def advice_for(pipeline: Pipeline, needs: Sequence[Need], terms_of: Callable[[Stream], KnownTerms]) -> str:
    """What to add to the pipeline file to meet these needs, or why nothing small would."""
    paragraphs, needs = [], [need for need in needs if not need.met]
    for name in dict.fromkeys(need.stream for need in needs):
        own = [need for need in needs if need.stream == name]
        terms = terms_of(pipeline.stream(name))
        try:
            outlines = _alike_together([outline_of(need, terms) for need in own], terms)
        except SketchwoodError as reason:
            return f'no rollup of "{name}" can answer this: {reason}'
        lacking = " and ".join(dict.fromkeys(lack for need in own for lack in need.lacking))
        why = f"The nearest lacks {lacking}" if terms.stream.rollups else "It has none"
        paragraphs += _additions(f'no rollup of "{name}" can answer this. {why}.', outlines, terms)
    return "\n\n".join(paragraphs)


def _alike_together(outlines: list[Outline], terms: KnownTerms) -> list[Outline]:
    """Where one has all of another's groups, their summaries can share its cells."""
    together: list[Outline] = []
    for outline in sorted(outlines, key=lambda each: -len(each.by)):
        for at, wider in enumerate(together):
            if set(outline.by) <= set(wider.by):
                together[at] = wider.merged(outline)
                break
        else:
            together.append(outline)
    return [outline.narrowed(terms) for outline in together]


def _additions(problem: str, outlines: list[Outline], terms: KnownTerms) -> list[str]:
    lines = PipelineLines(outlines, terms)
    tables = [[*lines.rollup(outline), f"# {_size(outline, lines, terms)}"] for outline in outlines]
    lead = [f"{problem} Add this to the pipeline file:"]
    derived = "\n".join(f"{name} = {as_toml(sql)}" for name, sql in lines.derived.items())
    if derived and terms.stream.derive:  # TOML does not let a table be opened twice
        lead = [f"{problem} Add this to {lines.table}.derive:", derived, "Add this to the pipeline file:"]
    elif derived:
        tables.insert(0, [f"[{lines.table}.derive]", derived])
    return [*lead, *map("\n".join, tables)]


def _size(outline: Outline, lines: PipelineLines, terms: KnownTerms) -> str:
    known = {each.term: float(values) for each in outline.kept if (values := _known(each.term, terms))}
    size = f"up to {as_size(cell_bytes(outline, values=known))}"
    keys = [*map(lines.name, outline.by), *([str(outline.every)] if outline.every else [])]
    return f"{size} for each {' and '.join(keys)}" if keys else f"{size} in all"


def _known(term: str, terms: KnownTerms) -> int | None:
    return terms.values(term) if terms.has_few(term) else None

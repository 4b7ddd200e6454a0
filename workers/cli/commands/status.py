from collections.abc import Sequence
from typing import TYPE_CHECKING

import typer

from sketchwood.schemas.text import printable
from sketchwood.workers.cli.options import Broker, Json, PipelinePath

if TYPE_CHECKING:
    from sketchwood.workers.kafka.admin.pipeline_status import PipelineStatus

app = typer.Typer()

_NUMBERS = ("slot", "offset", "lag", "accepted", "rejected", "filtered", "repeated", "oldest checkpoint")


@app.command()
def status(pipeline: PipelinePath, broker: Broker, as_json: Json = False) -> None:
    """Show who owns each slot, the lag, checkpoint ages and dead letters. Needs no worker."""
    import msgspec

    from sketchwood.schemas.pipeline import load_pipeline
    from sketchwood.workers.kafka.admin.pipeline_status import pipeline_status
    from sketchwood.workers.kafka.connection import Connection

    found = pipeline_status(load_pipeline(pipeline), Connection.from_environment(broker))
    if as_json:
        print(msgspec.json.encode(found).decode())
    else:
        _show(found)


def _show(found: "PipelineStatus") -> None:
    places = [
        [
            *(slot.role, str(slot.slot), slot.owner or "-", ", ".join(slot.standbys)),
            f"{place.topic}:{place.partition}",
            "-" if place.offset is None else f"{place.offset:,}",
            f"{place.lag:,}",
        ]
        for slot in found.slots
        for place in slot.partitions
    ]
    definitions = [
        [
            *(each.name, f"{each.accepted:,}", f"{each.rejected:,}"),
            *(f"{count:,}" if count else "" for count in (each.filtered, each.repeated)),
            f"{max(each.checkpoint_age_s.values()):,.1f} s" if each.checkpoint_age_s else "-",
            ", ".join(map(str, each.missing)),
        ]
        for each in found.definitions
    ]
    counts = ("accepted", "rejected", "filtered", "repeated")
    advice = " See `sketchwood dead-letters`." * bool(found.dead_letters)
    lines = [
        *_table(["role", "slot", "owner", "standbys", "partition", "offset", "lag"], places),
        *_table(["rollup or model", *counts, "oldest checkpoint", "not heard from"], definitions),
        f"Input lag: {found.lag:,}. Dead letters: {found.dead_letters:,}.{advice}",
        *(f"problem: {problem}" for problem in found.problems),
    ]
    print("\n".join(map(printable, lines)))


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Without the columns that are empty."""
    from sketchwood.workers.cli.tables import table_lines

    if not rows:
        return []
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    titles, *cells = zip(*columns, strict=True)
    return [*table_lines(titles, cells, [title in _NUMBERS for title in titles]), ""]

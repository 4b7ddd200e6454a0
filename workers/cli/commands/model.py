from pathlib import Path
from typing import Annotated, Any

import typer

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.text import printable
from sketchwood.workers.cli.options import Json, PipelinePath
from sketchwood.workers.cli.sources import FromBroker, FromState, FromUrl, connect

app = typer.Typer()


@app.command()
def model(
    pipeline: PipelinePath,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A model of the pipeline.")],
    state: FromState = None,
    url: FromUrl = None,
    broker: FromBroker = None,
    json: Json = False,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw it: .png, .svg or .pdf.")] = None,
) -> None:
    """Show a global model and how well it does."""
    import msgspec
    from rich.console import Console

    from sketchwood.workers.models.views import plot_model, show_model

    description = connect(pipeline, state, url, broker).describe(name)
    if json:
        print(msgspec.json.encode(description).decode())
    else:
        if description["version"]:
            show_model(description, Console())
        else:
            print(f"{name} has seen no rows yet.")
        _show_notes(description)
    if plot is not None:
        if not description["version"]:
            raise SketchwoodError(f"there is nothing to plot: {name} has seen no rows yet.")
        plot_model(description, plot)


def _show_notes(description: dict[str, Any]) -> None:
    if counts := description.get("late_labels"):
        print("Late labels:", ", ".join(f"{n:,} {what.replace('_', ' ')}" for what, n in counts.items()))
    warnings = description["warnings"]
    if missing := description["covers"]["missing"]:
        warnings = [*warnings, f"not heard from: {', '.join(missing)}"]
    for warning in warnings:
        typer.echo(f"warning: {printable(warning)}", err=True)

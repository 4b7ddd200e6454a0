from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.text import printable
from sketchwood.workers.cli.options import Json, PipelinePath
from sketchwood.workers.cli.sources import FromBroker, FromState, FromUrl, connect

if TYPE_CHECKING:
    from sketchwood.workers.client import Client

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
    compare: Annotated[
        str | None, typer.Option(metavar="NAME", help="Show its scores beside another's, on the same rows.")
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write it, for predict --model, start_from or serve.")
    ] = None,
) -> None:
    """Show a global model and how well it does."""
    import msgspec
    from rich.console import Console

    from sketchwood.workers.models.views import plot_model, show_comparison, show_model

    client = connect(pipeline, state, url, broker)
    description = client.describe(name)
    if compare is not None:
        description["comparison"] = client.compare(name, compare)
    if save is not None:
        _save(client, name, save)
    if json:
        print(msgspec.json.encode(description).decode())
    else:
        if compare is not None:
            show_comparison(description["comparison"], Console())
        elif description["version"]:
            show_model(description, Console())
        else:
            print(f"{name} has seen no rows yet.")
        _show_notes(description)
    if plot is not None:
        if not description["version"]:
            raise SketchwoodError(f"there is nothing to plot: {name} has seen no rows yet.")
        plot_model(description, plot)


def _save(client: "Client", name: str, path: Path) -> None:
    """The model that is learning, even while a file is served in its place."""
    from sketchwood.workers.client.models import GlobalModel

    learned = GlobalModel(client.backend.definition(name), client.backend.stored_model(name))
    learned.save(path)
    typer.echo(printable(f"Saved version {learned.version:,} of {name} as {path}."), err=True)


def _show_notes(description: dict[str, Any]) -> None:
    if start := description.get("start_from"):
        blend = f", which still has {start['share']:.0%} of the vote" * bool(start["share"])
        print(printable(f"It began from {start['file']}{blend}."))
    if pinned := description.get("serve"):
        print(printable(f"{pinned} is served. These are the scores of the model that is learning."))
    if counts := description.get("late_labels"):
        print("Late labels:", ", ".join(f"{n:,} {what.replace('_', ' ')}" for what, n in counts.items()))
    warnings = description["warnings"]
    if missing := description["covers"]["missing"]:
        warnings = [*warnings, f"not heard from: {', '.join(missing)}"]
    for warning in warnings:
        typer.echo(f"warning: {printable(warning)}", err=True)

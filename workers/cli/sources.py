"""The SOURCE of the commands that ask: --state, --url or --broker."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from sketchwood.workers.client import Client

_PANEL = "Source (give one)"

FromState = Annotated[
    Path | None, typer.Option("--state", metavar="DIR", help="What `run` left.", rich_help_panel=_PANEL)
]
FromUrl = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help="A worker. Or set SKETCHWOOD_URL.", rich_help_panel=_PANEL),
]
FromBroker = Annotated[
    str | None,
    typer.Option(
        "--broker",
        metavar="HOST:PORT",
        help="Kafka; needs no worker. Or set SKETCHWOOD_BROKER.",
        rich_help_panel=_PANEL,
    ),
]


def connect(pipeline: Path | None, state: Path | None, url: str | None, broker: str | None) -> "Client":
    from sketchwood.workers.client import Client

    if (state, url, broker) == (None, None, None):
        url = os.environ.get("SKETCHWOOD_URL")
        broker = None if url else os.environ.get("SKETCHWOOD_BROKER")
    return Client(pipeline, state=state, url=url, broker=broker)

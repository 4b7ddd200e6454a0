"""Arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class RoleName(StrEnum):
    ingest = "ingest"
    aggregate = "aggregate"
    query = "query"


_BROKER = typer.Option("--broker", envvar="SKETCHWOOD_BROKER", metavar="HOST:PORT", help="Kafka's address.")

PipelinePath = Annotated[Path, typer.Argument(metavar="PIPELINE", help="The pipeline file.")]
Broker = Annotated[str, _BROKER]
OptionalBroker = Annotated[str | None, _BROKER]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
Roles = Annotated[list[RoleName] | None, typer.Option("--role", help="May be repeated. Default: all three.")]

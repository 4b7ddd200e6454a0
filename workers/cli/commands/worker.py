from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from sketchwood.workers.cli.options import Broker, PipelinePath

app = typer.Typer()


class RoleName(StrEnum):
    ingest = "ingest"
    aggregate = "aggregate"
    query = "query"


@app.command()
def worker(
    pipeline: PipelinePath,
    broker: Broker,
    state: Annotated[
        Path, typer.Option(envvar="SKETCHWOOD_STATE", help="A folder for this worker's RocksDB.")
    ],
    role: Annotated[list[RoleName] | None, typer.Option(help="May be repeated. Default: all three.")] = None,
    listen: Annotated[
        str | None,
        typer.Option(
            envvar="SKETCHWOOD_LISTEN", metavar="HOST:PORT", help="For HTTP. Default: 127.0.0.1:6066."
        ),
    ] = None,
    checkpoint_interval: Annotated[
        float,
        typer.Option(envvar="SKETCHWOOD_CHECKPOINT_INTERVAL", min=0.1, help="Seconds between checkpoints."),
    ] = 2.0,
    session_timeout: Annotated[
        float, typer.Option(min=6, help="Seconds of silence after which other workers take over.")
    ] = 10.0,
    standbys: Annotated[int, typer.Option(min=0, help="Warm copies of each slot, on other workers.")] = 0,
    accept_lost_input: Annotated[
        bool,
        typer.Option("--accept-lost-input", help="Go on past records that expired before they were read."),
    ] = False,
    verbose: Annotated[bool, typer.Option("--verbose", help="Log what Faust does too.")] = False,
) -> None:
    """Run a worker. Start as many as you like, each with its own --state."""
    import asyncio
    import logging

    from sketchwood.schemas.pipeline import load_pipeline
    from sketchwood.workers.cli.logs import start_logging
    from sketchwood.workers.kafka.connection import Connection
    from sketchwood.workers.kafka.settings import WorkerSettings
    from sketchwood.workers.kafka.worker import Worker
    from sketchwood.workers.web import server
    from sketchwood.workers.web.api import build_api

    start_logging(verbose)
    settings = WorkerSettings(
        Connection.from_environment(broker),
        state,
        checkpoint_interval,
        session_timeout,
        standbys,
        accept_lost_input,
    )
    process = Worker(load_pipeline(pipeline), settings, role or list(RoleName))
    with server.listen(listen) as listener, server.serving(build_api(process), listener):
        logging.getLogger("sketchwood").info("Listening on http://%s:%d", *listener.getsockname()[:2])
        asyncio.run(process.run())

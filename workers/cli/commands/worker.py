from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from sketchwood.workers.cli.logs import LogFormat, last_words, start_logging
from sketchwood.workers.cli.options import Broker, PipelinePath, RoleName, Roles

app = typer.Typer()


@app.command()
def worker(
    pipeline: PipelinePath,
    broker: Broker,
    state: Annotated[
        Path, typer.Option(envvar="SKETCHWOOD_STATE", help="A folder for this worker's RocksDB.")
    ],
    role: Roles = None,
    listen: Annotated[
        str | None,
        typer.Option(
            envvar="SKETCHWOOD_LISTEN", metavar="HOST:PORT", help="For HTTP. Default: 127.0.0.1:6066."
        ),
    ] = None,
    mysql: Annotated[
        str | None,
        typer.Option(
            envvar="SKETCHWOOD_MYSQL", metavar="HOST:PORT", help="Also answer over MySQL's protocol."
        ),
    ] = None,
    allow_anonymous: Annotated[
        bool,
        typer.Option(
            "--allow-anonymous",
            envvar="SKETCHWOOD_ALLOW_ANONYMOUS",
            help="Listen beyond loopback with no SKETCHWOOD_TOKEN.",
        ),
    ] = False,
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
        typer.Option(
            "--accept-lost-input", help="Go on past records that were deleted before they were read."
        ),
    ] = False,
    log_format: Annotated[
        LogFormat, typer.Option(envvar="SKETCHWOOD_LOG_FORMAT", help="Of the log on standard error.")
    ] = "text",
    verbose: Annotated[bool, typer.Option("--verbose", help="Log what Faust does too.")] = False,
) -> None:
    """Run a worker. Start as many as you like, each with its own --state."""
    import asyncio
    import logging

    from sketchwood.schemas.pipeline import load_pipeline
    from sketchwood.workers.client.token import bearer_token
    from sketchwood.workers.kafka.connection import Connection
    from sketchwood.workers.kafka.settings import WorkerSettings
    from sketchwood.workers.kafka.worker import Worker
    from sketchwood.workers.web import server
    from sketchwood.workers.web.access import Access
    from sketchwood.workers.web.app import build_api
    from sketchwood.workers.web.certificate import Certificate

    start_logging(verbose, log_format)
    with last_words(log_format):
        settings = WorkerSettings(
            Connection.from_environment(broker),
            state,
            checkpoint_interval,
            session_timeout,
            standbys,
            accept_lost_input,
        )
        process = Worker(load_pipeline(pipeline), settings, role or list(RoleName))
        access = Access(bearer_token(), allow_anonymous)
        api, certificate = build_api(process, access), Certificate.from_environment()
        with ExitStack() as stack:
            log, listener = (
                logging.getLogger("sketchwood"),
                stack.enter_context(server.listen(listen, access)),
            )
            if mysql:
                from sketchwood.workers.mysql.server import add_mysql

                add_mysql(api, stack.enter_context(server.listen(mysql, access)), access, certificate)
                log.info("Answering MySQL clients at %s", mysql)
            stack.enter_context(server.serving(api, listener, certificate))
            log.info("Listening on %s", server.url_of(listener, certificate))
            asyncio.run(process.run())

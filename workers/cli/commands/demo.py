import signal
from contextlib import suppress
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def demo(
    broker: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Use this Kafka. Its demo topics are deleted after."),
    ] = None,
    watch: Annotated[
        bool, typer.Option("--watch", help="Open the live page, and go on until Ctrl-C.")
    ] = False,
) -> None:
    """See the whole system run on a generated shop. Needs nothing else, and takes about a minute."""
    from sketchwood.workers.cli.demo.show import run_demo

    for number in (signal.SIGTERM, signal.SIGHUP):  # as Ctrl-C does, these stop the workers too
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        run_demo(broker, watch)

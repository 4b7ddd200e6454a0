import sys
from pathlib import Path
from typing import Annotated

import typer

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.cli.options import PipelinePath
from sketchwood.workers.cli.sources import FromBroker, FromState, FromUrl, connect

app = typer.Typer()


@app.command()
def export(
    pipeline: PipelinePath,
    sql: Annotated[
        str, typer.Argument(metavar="SQL", help="Such as: SELECT theta_sketch(user) FROM visits.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: standard output.")
    ] = None,
    state: FromState = None,
    url: FromUrl = None,
    broker: FromBroker = None,
) -> None:
    """Write a merged sketch as standard Apache DataSketches bytes."""
    from sketchwood.workers.cli.answers import print_notes

    if output is None and sys.stdout.isatty():
        raise SketchwoodError("a sketch is binary. Give --output FILE, or a pipe.")
    answer = connect(pipeline, state, url, broker).query(sql)
    data = answer.sketch()
    try:
        output.write_bytes(data) if output else sys.stdout.buffer.write(data)
    except OSError as error:
        raise SketchwoodError(f"{output or 'standard output'}: {error.strerror}") from error
    print_notes(answer)

from typing import Annotated

import typer

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.cli.options import Json, PipelinePath
from sketchwood.workers.cli.sources import FromBroker, FromState, FromUrl, connect

app = typer.Typer()


@app.command()
def query(
    pipeline: PipelinePath,
    sql: Annotated[str, typer.Argument(metavar="SQL", help="Try SHOW TABLES.")],
    state: FromState = None,
    url: FromUrl = None,
    broker: FromBroker = None,
    json: Json = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV, with columns for the bounds.")] = False,
) -> None:
    """Answer SQL, with error bounds."""
    from sketchwood.workers.cli.answers import print_answer

    if json and csv:
        raise SketchwoodError("give --json or --csv, not both.")
    answer = connect(pipeline, state, url, broker).query(sql)
    print_answer(answer, "json" if json else "csv" if csv else "table")

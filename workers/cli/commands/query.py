from pathlib import Path
from typing import Annotated, Any

import typer

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.cli.options import Json
from sketchwood.workers.cli.sources import FromBroker, FromState, FromUrl, connect

app = typer.Typer()


@app.command()
def query(
    arguments: Annotated[
        list[str],
        typer.Argument(metavar="[PIPELINE] SQL", help="Try SHOW TABLES. With --url, PIPELINE is not needed."),
    ],
    state: FromState = None,
    url: FromUrl = None,
    broker: FromBroker = None,
    parameters: Annotated[
        list[str] | None,
        typer.Option(
            "--param", "-p", metavar="NAME=TEXT", help="The value of $NAME, or NAME:=JSON. The first ? is 1."
        ),
    ] = None,
    json: Json = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV, with columns for the bounds.")] = False,
) -> None:
    """Answer SQL, with error bounds."""
    from sketchwood.workers.cli.answers import print_answer

    if json and csv:
        raise SketchwoodError("give --json or --csv, not both.")
    *pipeline, sql = arguments
    if len(pipeline) > 1 or (not pipeline and sql.endswith(".toml")):
        raise SketchwoodError("give the pipeline file, and then the SQL as one argument, in quotes.")
    client = connect(Path(pipeline[0]) if pipeline else None, state, url, broker)
    answer = client.query(sql, dict(map(_parameter, parameters or [])))
    print_answer(answer, "json" if json else "csv" if csv else "table")


def _parameter(written: str) -> tuple[str, Any]:
    import msgspec

    from sketchwood.schemas.parameters import Scalar

    name, equals, value = written.partition("=")
    if not equals:
        raise SketchwoodError(f"--param {written}: write NAME=TEXT, or NAME:=JSON for a number or a list.")
    if not name.endswith(":"):
        return name, value
    try:
        return name[:-1], msgspec.json.decode(value, type=Scalar | list[Scalar])
    except (msgspec.DecodeError, UnicodeEncodeError) as error:
        raise SketchwoodError(f"--param {name[:-1]}: {error}. For text, write {name[:-1]}=TEXT.") from error

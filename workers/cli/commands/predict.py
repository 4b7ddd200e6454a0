from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.cli.file_input import input_files, reads_files
from sketchwood.workers.cli.file_reader import FileReader
from sketchwood.workers.cli.sources import FromBroker, FromState, FromUrl, connect

if TYPE_CHECKING:
    from sketchwood.workers.client.models import GlobalModel

app = typer.Typer()

FromFile = Annotated[
    Path | None,
    typer.Option(
        "--model", metavar="MODEL", help="What `model --save` wrote.", rich_help_panel="Source (give one)"
    ),
]


@app.command()
@reads_files
def predict(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="[PIPELINE NAME] FILE",
            help="The pipeline file and one of its models, which --model does without. Then CSV, JSON Lines "
            "or Parquet; a glob; or - for standard input.",
        ),
    ],
    reader: FileReader,
    state: FromState = None,
    url: FromUrl = None,
    broker: FromBroker = None,
    saved: FromFile = None,
    json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each row.")] = False,
    reason: Annotated[bool, typer.Option("--reason", help="Add each prediction's reason.")] = False,
) -> None:
    """Score a file with the global model. It needs the features only, and nothing is learned."""
    import sys

    import msgspec

    from sketchwood.workers.cli.predictions import PredictionTable
    from sketchwood.workers.client.models import with_errors

    *named, file = arguments
    if len(named) != 2 and (named or saved is None):
        raise SketchwoodError("give PIPELINE NAME FILE, or --model MODEL FILE. Put a glob in quotes.")
    if saved is not None and (state or url or broker):
        raise SketchwoodError("--model is a source, and so are --state, --url and --broker. Give one.")
    files = input_files(file)
    model = _from_file(saved, named) if saved else connect(Path(named[0]), state, url, broker).model(named[1])
    table = None if json else PredictionTable()
    for each in files:
        for chunk in reader.read(model.stream, each, purpose="score"):
            predictions = with_errors(
                model.predict_columns(chunk.batch.columns, reason=reason), chunk.problems
            )
            if table:
                table.add(predictions)
            else:
                sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(predictions))
    print(f"Scored by version {model.version:,} of {model.definition.model.name}.", file=sys.stderr)


def _from_file(path: Path, named: list[str]) -> "GlobalModel":
    """With a pipeline, rows are read as its stream's are. Otherwise, as they were in training."""
    from sketchwood.schemas.pipeline import load_pipeline
    from sketchwood.workers.client.backend import StoredModel
    from sketchwood.workers.client.models import GlobalModel, load_model
    from sketchwood.workers.models.saved import read_fitting

    if not named:
        return load_model(path)
    definition = load_pipeline(named[0]).model(named[1])
    saved = read_fitting(path, definition)
    return GlobalModel(definition, StoredModel(saved.version, saved.to_bytes()))

from typing import Annotated

import typer

from sketchwood.workers.cli.file_input import input_files, reads_files
from sketchwood.workers.cli.file_reader import FileReader
from sketchwood.workers.cli.options import PipelinePath
from sketchwood.workers.cli.sources import FromBroker, FromState, FromUrl, connect

app = typer.Typer()


@app.command()
@reads_files
def predict(
    pipeline: PipelinePath,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A model of the pipeline.")],
    file: Annotated[
        str,
        typer.Argument(metavar="FILE", help="CSV, JSON Lines or Parquet; a glob; or - for standard input."),
    ],
    reader: FileReader,
    state: FromState = None,
    url: FromUrl = None,
    broker: FromBroker = None,
    json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each row.")] = False,
    reason: Annotated[bool, typer.Option("--reason", help="Add each prediction's reason.")] = False,
) -> None:
    """Score a file with the global model. It needs the features only, and nothing is learned."""
    import sys

    import msgspec

    from sketchwood.workers.cli.predictions import PredictionTable
    from sketchwood.workers.client.models import with_errors

    files = input_files(file)
    model = connect(pipeline, state, url, broker).model(name)
    table = None if json else PredictionTable()
    for each in files:
        first_row = 0
        for chunk in reader.read(model.stream, each):
            problems = {rejected.row - first_row: rejected.reason for rejected in chunk.rejected}
            predictions = with_errors(model.predict_columns(chunk.batch.columns, reason=reason), problems)
            if table:
                table.add(predictions)
            else:
                sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(predictions))
            first_row = chunk.next_row
    print(f"Scored by version {model.version:,} of {name}.", file=sys.stderr)

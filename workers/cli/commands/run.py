from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import typer

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.cli.file_input import FilesArgument, KeyOption, reads_files, stream_files
from sketchwood.workers.cli.file_reader import FileReader
from sketchwood.workers.cli.options import PipelinePath

app = typer.Typer()


@app.command()
@reads_files
def run(
    pipeline: PipelinePath,
    files: FilesArgument,
    state: Annotated[Path, typer.Option(metavar="DIR", help="Keeps the result. A later run adds to it.")],
    reader: FileReader,
    partitions: Annotated[
        int, typer.Option(min=1, max=1024, help="Split the rows into so many partitions.")
    ] = 1,
    key: KeyOption = None,
    overlap: Annotated[
        Literal["count", "skip"] | None,
        typer.Option(
            help="For rows that two files share, where it cannot be told if they are the same events."
        ),
    ] = None,
) -> None:
    """Count files with the workers' engine, without Kafka."""
    from sketchwood.schemas.pipeline import load_pipeline
    from sketchwood.workers.agents.clock import wall_clock
    from sketchwood.workers.agents.local.run import LocalRun
    from sketchwood.workers.cli.counting import FileCounter

    loaded = load_pipeline(pipeline)
    inputs = stream_files(loaded, files, key)
    for stream, _ in inputs:
        if not loaded.users_of(stream.name):
            raise SketchwoodError(
                f"{pipeline}: stream {stream.name} has no rollup and no model: nothing to keep."
            )
    with closing(LocalRun(loaded, state, partitions, wall_clock)) as engine:
        FileCounter(engine, reader, state, partitions, key).count(inputs, overlap)
        engine.finish()

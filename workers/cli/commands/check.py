import json
from typing import Annotated

import typer

from sketchwood.workers.cli.file_input import reads_files, stream_files
from sketchwood.workers.cli.file_reader import FileReader
from sketchwood.workers.cli.options import Json, OptionalBroker, PipelinePath

app = typer.Typer()


@app.command()
@reads_files
def check(
    pipeline_path: PipelinePath,
    reader: FileReader,
    files: Annotated[list[str] | None, typer.Argument(metavar="[STREAM=FILE]...", help="Samples.")] = None,
    broker: OptionalBroker = None,
    partitions: Annotated[int, typer.Option(min=1, max=10_000, help="To estimate for, with files.")] = 1,
    as_json: Json = False,
) -> None:
    """Check a pipeline file, try it on a sample of files or topics, and estimate its state."""
    from sketchwood.schemas.pipeline import load_pipeline
    from sketchwood.workers.cli.checking import Trial, show_report
    from sketchwood.workers.kafka.connection import Connection
    from sketchwood.workers.models.saved import check_model

    pipeline = load_pipeline(pipeline_path)
    for name in pipeline.models:
        check_model(pipeline.model(name))
    trials: dict[str, Trial] = {}
    for stream, file in stream_files(pipeline, files or []):
        trial = trials.setdefault(stream.name, Trial(stream, reader.options.absent))
        trial.read_file(file, reader.options, partitions)
    if broker and not files:
        for name, stream in pipeline.streams.items():
            trials[name] = Trial(stream, reader.options.absent)
            trials[name].read_topic(Connection.from_environment(broker))
    reports = [trial.report(pipeline) for trial in trials.values()]
    passed = not any(report["problems"] for report in reports)
    if as_json:
        print(json.dumps({"ok": passed, "streams": reports}))
    else:
        print(f"{pipeline_path} is valid.{'' if reports else ' To try it, add STREAM=FILE or --broker.'}")
        for report in reports:
            show_report(report)
    raise typer.Exit(0 if passed else 1)

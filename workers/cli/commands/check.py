import json
from typing import Annotated

import typer

from sketchwood.workers.cli.file_input import reads_files, stream_files
from sketchwood.workers.cli.file_reader import FileReader
from sketchwood.workers.cli.options import Json, OptionalBroker, PipelinePath, RoleName, Roles

app = typer.Typer()


@app.command()
@reads_files
def check(
    pipeline_path: PipelinePath,
    reader: FileReader,
    files: Annotated[list[str] | None, typer.Argument(metavar="[STREAM=FILE]...", help="Samples.")] = None,
    broker: OptionalBroker = None,
    partitions: Annotated[int, typer.Option(min=1, max=10_000, help="To estimate for, with files.")] = 1,
    role: Roles = None,
    sample_only: Annotated[
        bool, typer.Option("--sample-only", help="With --broker, do not try the workers' rights and topics.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Check a pipeline file, try it on a sample of files or topics, and estimate its state."""
    from sketchwood.schemas.pipeline import load_pipeline
    from sketchwood.workers.cli.checking import Trial, show_findings, show_report
    from sketchwood.workers.kafka.admin.preflight import Preflight, preflight
    from sketchwood.workers.kafka.connection import Connection
    from sketchwood.workers.models.saved import check_model

    pipeline = load_pipeline(pipeline_path)
    for name in pipeline.models:
        check_model(pipeline.model(name))
    trials: dict[str, Trial] = {}
    for stream, file in stream_files(pipeline, files or []):
        trial = trials.setdefault(stream.name, Trial(stream, reader.options.absent))
        trial.read_file(file, reader.options, partitions)
    cluster = Preflight(rights=0)
    if broker and not files:
        connection = Connection.from_environment(broker)
        if not sample_only:
            cluster = preflight(pipeline, connection, role or list(RoleName))
        for name, stream in pipeline.streams.items() if cluster.can_sample else ():
            trials[name] = Trial(stream, reader.options.absent)
            trials[name].read_topic(connection)
    reports = [trial.report(pipeline) for trial in trials.values()]
    passed = not cluster.problems and not any(report["problems"] for report in reports)
    if as_json:
        print(
            json.dumps(
                {
                    "ok": passed,
                    "streams": reports,
                    "cluster": {"problems": cluster.problems, "notes": cluster.notes},
                }
            )
        )
    else:
        hint = "" if files or broker else " To try it, add STREAM=FILE or --broker."
        print(f"{pipeline_path} is valid.{hint}")
        for report in reports:
            show_report(report)
        if cluster.rights:
            print(f"\n{broker}: tried {cluster.rights} rights, and the settings of the pipeline's topics.")
            show_findings(note=cluster.notes, problem=cluster.problems)
    raise typer.Exit(0 if passed else 1)

import json
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sketchwood.schemas.text import printable
from sketchwood.workers.cli.file_input import reads_files, stream_files
from sketchwood.workers.cli.file_reader import FileReader
from sketchwood.workers.cli.options import Json, OptionalBroker, PipelinePath, RoleName, Roles

if TYPE_CHECKING:
    from sketchwood.schemas.pipeline import Pipeline
    from sketchwood.workers.cli.checking import Trial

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
    queries: Annotated[Path | None, typer.Option(metavar="FILE", help="Try this file of SQL too.")] = None,
    as_json: Json = False,
) -> None:
    """Check a pipeline file, try it on a sample of files or topics, and estimate its state."""
    from sketchwood.schemas.pipeline import load_pipeline
    from sketchwood.workers.cli.checking import Trial, show_findings, show_report
    from sketchwood.workers.kafka.admin.preflight import Preflight, preflight
    from sketchwood.workers.kafka.connection import Connection
    from sketchwood.workers.models.saved import check_model
    from sketchwood.workers.standing.runs import check_queries

    pipeline = load_pipeline(pipeline_path)
    for name in pipeline.models:
        check_model(pipeline.model(name))
    check_queries(pipeline)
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
    tried = _try_queries(pipeline, queries, trials) if queries else []
    problems = [*cluster.problems, *(problem for report in reports for problem in report["problems"])]
    passed = not problems and not any(query["refusal"] for query in tried)
    if as_json:
        findings = {"streams": reports, "cluster": {"problems": cluster.problems, "notes": cluster.notes}}
        print(json.dumps({"ok": passed, **findings, "queries": tried}))
    else:
        hint = "" if files or broker else " To try it, add STREAM=FILE or --broker."
        print(f"{pipeline_path} is valid.{hint}")
        for report in reports:
            show_report(report)
        if cluster.rights:
            print(f"\n{broker}: tried {cluster.rights} rights, and the settings of the pipeline's topics.")
            show_findings(note=cluster.notes, problem=cluster.problems)
        if tried:
            _show_queries(tried)
    raise typer.Exit(0 if passed else 1)


def _try_queries(pipeline: "Pipeline", path: Path, trials: dict[str, "Trial"]) -> list[dict[str, Any]]:
    from sketchwood.schemas.batch import Batch
    from sketchwood.workers.advice.queries import read_queries
    from sketchwood.workers.advice.trial import try_queries

    batches = {
        name: [b for lot in trial.batches.values() for b in lot if len(b)] for name, trial in trials.items()
    }
    samples = {name: Batch.join(lot) for name, lot in batches.items() if lot}
    tried = try_queries(pipeline, read_queries(path), samples)
    return [{"line": query.line, "title": query.title, "refusal": refusal} for query, refusal in tried]


def _show_queries(tried: list[dict[str, Any]]) -> None:
    refused = [query for query in tried if query["refusal"]]
    print(f"\n{len(tried) - len(refused)} of {len(tried)} queries are answered.")
    for query in refused:
        refusal = "\n".join(map(printable, query["refusal"].split("\n")))
        print(f"\nline {query['line']}, {query['title']}:\n{indent(refusal, '  ')}")

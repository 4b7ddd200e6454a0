import sys
from pathlib import Path
from typing import Annotated

import typer

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.settings import RecordFormat
from sketchwood.schemas.stream import TimeUnit
from sketchwood.workers.cli.file_input import input_files, reads_files
from sketchwood.workers.cli.file_reader import FileReader
from sketchwood.workers.cli.options import OptionalBroker

app = typer.Typer()


@app.command()
@reads_files
def init(
    reader: FileReader,
    file: Annotated[str | None, typer.Argument(metavar="[FILE]", help="Or - for standard input.")] = None,
    topic: Annotated[str | None, typer.Option(help="Sample this topic, and not a file.")] = None,
    broker: OptionalBroker = None,
    label: Annotated[
        str | None, typer.Option(metavar="FIELD", help="Add a model that predicts this.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="Of the stream. Default: the file's or topic's.")] = None,
    time: Annotated[
        str | None, typer.Option(metavar="FIELD", help="The event time. Default: the likeliest.")
    ] = None,
    time_format: Annotated[
        str | None, typer.Option(help="day-first, month-first, or a pattern such as '%d/%m/%Y %H:%M'.")
    ] = None,
    time_unit: Annotated[
        TimeUnit | None, typer.Option(help="Of times that count from 1970. d is days.")
    ] = None,
    format: Annotated[
        RecordFormat | None,
        typer.Option(help="Of the records in Kafka. Default: the topic's, or json."),
    ] = None,
    queries: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draft the rollups that answer this file of SQL.")
    ] = None,
) -> None:
    """Print a pipeline file drafted from a sample of a file or topic."""
    from dataclasses import replace

    from sketchwood.workers.input.drafting.draft import Wishes, draft_pipeline
    from sketchwood.workers.input.drafting.sample import sample_of_file, sample_of_topic

    if file is not None and topic is None:
        first = input_files(file)[0]
        sample = replace(sample_of_file(first, reader.options), format=format or "json")
        source_name = "events" if file == "-" else Path(first.name).name.partition(".")[0]
    elif file is None and topic is not None and broker is not None:
        from sketchwood.workers.cli.compaction import compaction_note
        from sketchwood.workers.cli.sampling import newest_records
        from sketchwood.workers.kafka.connection import Connection
        from sketchwood.workers.kafka.registry import registry_of

        connection, source_name = Connection.from_environment(broker), topic
        lots = newest_records(connection, topic)
        sample = sample_of_topic(
            topic, [r for lot in lots for r in lot.records], format, registry_of(connection)
        )
        sample = replace(sample, caution=compaction_note(connection, topic))
    else:
        raise SketchwoodError("give either a FILE, or --topic and --broker.")
    wishes = Wishes(name or source_name, label, time, time_unit, time_format)
    if queries is None:
        print(draft_pipeline(sample, wishes), end="")
        return
    from sketchwood.workers.advice.drafting import draft_for_queries, table_of
    from sketchwood.workers.advice.queries import read_queries

    wanted = read_queries(queries)
    text, refused = draft_for_queries(
        sample, replace(wishes, name=name or table_of(wanted, source_name)), wanted
    )
    print(text, end="")
    if refused:
        count = f"{len(refused)} of the {len(wanted)} queries"
        print(f"warning: nothing answers {count}. The file's last lines say why.", file=sys.stderr)

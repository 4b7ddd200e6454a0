import sys
from typing import Annotated, Literal

import typer

from sketchwood.workers.cli.file_input import FilesArgument, KeyOption, reads_files, stream_files
from sketchwood.workers.cli.file_reader import FileReader
from sketchwood.workers.cli.options import Broker, PipelinePath

app = typer.Typer()


@app.command()
@reads_files
def send(
    pipeline_path: PipelinePath,
    files: FilesArgument,
    broker: Broker,
    reader: FileReader,
    partitions: Annotated[
        int | None, typer.Option(min=1, max=10_000, help="For a topic that is absent. Default: 1.")
    ] = None,
    key: KeyOption = None,
    compression: Annotated[
        Literal["none", "gzip", "snappy", "lz4", "zstd"], typer.Option(help="Of the records in Kafka.")
    ] = "lz4",
) -> None:
    """Produce files to the streams' topics, creating those that are absent."""
    from sketchwood.schemas.files import partitions_of
    from sketchwood.schemas.pipeline import load_pipeline
    from sketchwood.schemas.records import Encoder
    from sketchwood.workers.kafka.connection import Connection
    from sketchwood.workers.kafka.file_sender import FileSender
    from sketchwood.workers.kafka.registry import registry_of
    from sketchwood.workers.kafka.topics import Topics

    inputs = stream_files(load_pipeline(pipeline_path), files, key)
    connection = Connection.from_environment(broker)
    streams = {stream.name: stream for stream, _ in inputs}
    encoders = {name: Encoder(stream, registry_of(connection), key) for name, stream in streams.items()}
    admin = Topics(connection)
    topics = {name: admin.ensure(stream.topic, partitions or 1) for name, stream in streams.items()}
    for topic in topics.values():
        if partitions not in (None, topic.partitions):
            print(
                f'Topic "{topic.name}" exists, and keeps its {topic.partitions} partitions.', file=sys.stderr
            )
    sender = FileSender(connection, compression)
    try:
        for stream, file in inputs:
            topic = topics[stream.name]
            for chunk in reader.read(stream, file):
                places = partitions_of(chunk.batch, topic.partitions, key).tolist()
                sender.send(topic.name, encoders[stream.name].encode(chunk.batch), places)
    finally:
        sender.finish()
        names = ", ".join(dict.fromkeys(topic.name for topic in topics.values()))
        print(f"Sent {sender.produced:,} records to {names}.", file=sys.stderr)

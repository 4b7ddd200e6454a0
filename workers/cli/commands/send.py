import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from sketchwood.workers.cli.file_input import (
    FilesArgument,
    KeyOption,
    partition_key,
    reads_files,
    stream_files,
)
from sketchwood.workers.cli.file_reader import FileReader
from sketchwood.workers.cli.options import Broker, PipelinePath

if TYPE_CHECKING:
    from sketchwood.schemas.stream import Stream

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
    from sketchwood.schemas.pipeline import load_pipeline
    from sketchwood.workers.input.files import partitions_of
    from sketchwood.workers.input.records import Encoder
    from sketchwood.workers.kafka.connection import Connection
    from sketchwood.workers.kafka.file_sender import FileSender
    from sketchwood.workers.kafka.registry import registry_of
    from sketchwood.workers.kafka.topics import Topics

    inputs = stream_files(load_pipeline(pipeline_path), files, key)
    connection = Connection.from_environment(broker)
    streams = {stream.name: stream for stream, _ in inputs}
    keys = {name: partition_key(stream, key) for name, stream in streams.items()}
    encoders = {
        name: Encoder(stream, registry_of(connection), keys[name]) for name, stream in streams.items()
    }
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
            topic, by_key = topics[stream.name], _goes_by_record_key(stream, keys[stream.name])
            for chunk in reader.read(stream, file, purpose="send"):
                places = partitions_of(chunk.batch, topic.partitions, keys[stream.name]).tolist()
                sender.send(topic.name, encoders[stream.name].encode(chunk.batch), places, by_key=by_key)
    finally:
        sender.finish()
        names = ", ".join(dict.fromkeys(topic.name for topic in topics.values()))
        print(f"Sent {sender.produced:,} records to {names}.", file=sys.stderr)


def _goes_by_record_key(stream: "Stream", key: str | None) -> bool:
    """Not if the stream fills the record's key from other fields than `key`, which must stay together."""
    from sketchwood.schemas.stream import KEY

    paths_in_key = {path for path in stream.inputs.values() if path.partition(".")[0] == KEY}
    return key is None or paths_in_key <= {stream.inputs.get(key)}

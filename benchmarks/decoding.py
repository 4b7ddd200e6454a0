"""What reading a record costs, in each format and from files: python -m benchmarks.decoding"""

import random
import tempfile
import time
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
from confluent_kafka import Message
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from benchmarks.reference.job import Job
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.input.files import read_file
from sketchwood.workers.input.records import Decoder, Encoder
from sketchwood.workers.input.records.formats.protobuf import Protobuf
from sketchwood.workers.input.records.registry import Registry
from tests.support.registry import mock_registry

JOB = Job(events=40_000)
STREAM = parse_pipeline(JOB.pipeline("bench", "events")).streams["events"]
BATCH = 10_000  # as the workers fetch


def microseconds(work, records=JOB.events, tries=5):
    """CPU time a record, the best of some tries."""
    times = []
    for _ in range(tries):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times) / records * 1e6


def messages(values):
    return [Message(value=value, offset=offset) for offset, value in enumerate(values)]


def decoding(values, stream=STREAM, registry=None, batch=BATCH, rejected=0):
    decoder, records = Decoder(stream, registry), messages(values)

    def work():
        lots = (decoder.decode(records[at : at + batch]) for at in range(0, len(records), batch))
        assert sum(len(lot.batch) for lot in lots) == len(records) - rejected

    return microseconds(work)


def edited(values, edit):
    return [msgspec.json.encode(event | edit(event)) for event in map(msgspec.json.decode, values)]


def with_time(values, spell):
    return edited(values, lambda event: {"ts": spell(datetime.fromtimestamp(event["ts"] / 1000, UTC))})


def damaged(values, damage):
    chosen = set(random.Random(0).sample(range(len(values)), len(values) // 100))
    return [damage(value) if row in chosen else value for row, value in enumerate(values)]


def json_rows(values):
    bad = len(values) // 100
    iso = with_time(values, datetime.isoformat)
    numbers = [field for field, kind in STREAM.fields.items() if kind == "number"]
    pick = random.Random(0).choice

    def spoil(fields):
        return lambda value: edited([value], lambda _: {pick(fields): "oops"})[0]

    yield "JSON, ISO 8601 times", decoding(iso)
    yield "JSON, in batches of 500", decoding(values, batch=500)
    yield "JSON, 1% cut short", decoding(damaged(values, lambda value: value[:-9]), rejected=bad)
    yield "JSON, 1% with a word for the amount", decoding(damaged(values, spoil(["amount"])), rejected=bad)
    yield "JSON, 1% with a word for any number", decoding(damaged(values, spoil(numbers)), rejected=bad)
    yield "JSON, 1% with a word for the ISO time", decoding(damaged(iso, spoil(["ts"])), rejected=bad)
    yield "JSON in the registry's frame", decoding([b"\0\0\0\0\1" + value for value in values])
    pattern = "%d/%m/%Y %H:%M:%S.%f"
    apart = (timedelta(microseconds=n) for n in count())  # so that no spelling repeats
    spelled = with_time(values, lambda when: (when + next(apart)).strftime(pattern))
    for time_format in ("day-first", pattern):
        stream = msgspec.structs.replace(STREAM, time_format=time_format)
        yield f"JSON, `time_format = {time_format!r}`", decoding(spelled, stream)


def format_rows(values):
    batch = Decoder(STREAM).decode(messages(values)).batch
    context = SerializationContext("events", MessageField.VALUE)
    with mock_registry() as server:
        registry, client = Registry(server.url), SchemaRegistryClient({"url": server.url})
        for name in ("msgpack", "avro", "protobuf"):
            stream = msgspec.structs.replace(STREAM, format=name)
            encoded = [value for _, value, _ in Encoder(stream, registry).encode(batch)]
            yield name, decoding(encoded, stream, registry)
            if name == "msgpack":
                continue
            settings = {"subject.name.strategy.type": "TOPIC"}
            if name == "avro":
                peer = AvroDeserializer(client, conf=settings)
            else:
                peer = ProtobufDeserializer(Protobuf(registry).schema_for(encoded[0][:6]), settings, client)
            some = encoded[:BATCH]
            yield (
                f"{name}, confluent-kafka's deserializer alone",
                microseconds(lambda peer=peer, some=some: all(peer(value, context) for value in some), BATCH),
            )


def file_rows(values):
    with tempfile.TemporaryDirectory() as folder:
        lines, csv, parquet = (Path(folder) / f"events.{kind}" for kind in ("jsonl", "csv", "parquet"))
        lines.write_bytes(b"\n".join(values))
        table = pyarrow.json.read_json(lines)
        pyarrow.csv.write_csv(table, csv)
        pyarrow.parquet.write_table(table, parquet)
        ragged = csv.with_name("ragged.csv")
        header, *rows = csv.read_bytes().splitlines()
        ragged.write_bytes(b"\n".join([header, *damaged(rows, lambda row: row[:30])]))
        files = {"JSON Lines": lines, "CSV": csv, "CSV, 1% cut short": ragged, "Parquet": parquet}
        for name, path in files.items():
            yield f"File: {name}", microseconds(lambda path=path: list(read_file(path, STREAM)))
        yield "File: CSV, by Arrow alone", microseconds(lambda: pyarrow.csv.read_csv(csv))


def main():
    pa.set_cpu_count(1)
    values = list(JOB.records())
    json_cost = decoding(values)
    print("| Input | CPU µs a record | Rate, as a share of JSON's |\n|---|--:|--:|")
    for rows in (
        [("JSON, epoch times", json_cost)],
        json_rows(values),
        format_rows(values),
        file_rows(values),
    ):
        for name, cost in rows:
            print(f"| {name} | {cost:.2f} | {json_cost / cost:.2f} |", flush=True)


if __name__ == "__main__":
    main()

"""Tries a pipeline's stream on a sample, for `sketchwood check`."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.schemas.settings import ANY_TYPE
from sketchwood.schemas.stream import Stream, Unique
from sketchwood.schemas.text import printable
from sketchwood.workers.agents.ingest.repeats import ids_in
from sketchwood.workers.agents.ingest.task import condition_of
from sketchwood.workers.agents.state_size import state_size
from sketchwood.workers.cli.compaction import compaction_note
from sketchwood.workers.cli.file_input import partition_key
from sketchwood.workers.cli.sampling import newest_records
from sketchwood.workers.input.drafting.sample import SAMPLE_ROWS
from sketchwood.workers.input.file_options import FileOptions
from sketchwood.workers.input.files import InputFile, read_file, split_by_partition
from sketchwood.workers.input.records import Decoder
from sketchwood.workers.input.records.rows import cause_of, show
from sketchwood.workers.input.records.values import may_be_rounded
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.registry import registry_of

_MOST_FILTERED = 10 * SAMPLE_ROWS


@dataclass
class Trial:
    stream: Stream
    may_lack: tuple[str, ...] = ()
    batches: dict[int, list[Batch]] = field(default_factory=dict)  # by partition
    rejected: list[tuple[str, str]] = field(default_factory=list)  # each row's position and reason
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    filtered: int = 0

    def read_file(self, file: InputFile, options: FileOptions, partitions: int) -> None:
        if not self.stream.time and any(rollup.every for rollup in self.stream.rollups):
            self.notes = [
                "the stream names no `time`, so a file's rows go in the bucket of when they are read."
            ]
        for chunk in read_file(file, self.stream, options):
            for partition, batch in split_by_partition(
                chunk.batch, partitions, partition_key(self.stream, None)
            ):
                self.batches.setdefault(partition, []).append(batch)
            self.rejected += [(f"{file.name}, line {row.line}", row.reason) for row in chunk.rejected]
            self.filtered += len(chunk.filtered)
            accepted = sum(len(batch) for lot in self.batches.values() for batch in lot)
            if accepted + len(self.rejected) >= SAMPLE_ROWS or self.filtered >= _MOST_FILTERED:
                return

    def read_topic(self, connection: Connection) -> None:
        decoder = Decoder(self.stream, registry_of(connection))
        for (_, partition), records, _ in newest_records(connection, self.stream.topic):
            decoded = decoder.decode(records)
            self.batches.setdefault(partition, []).append(decoded.batch)
            self.filtered += len(decoded.filtered)
            for position, reason in decoded.rejected:
                offset = records[position].offset()
                rows = len(decoded.rejected_elements.get(offset, [0]))
                self.rejected += [(f"partition {partition}, offset {offset}", reason)] * rows
        if note := compaction_note(connection, self.stream.topic):
            self.notes.append(note)

    def report(self, pipeline: Pipeline) -> dict[str, Any]:
        partitions = [joined for lot in self.batches.values() if len(joined := Batch.join(lot))]
        fields, state, problems = [], [], self._rejections()
        read = sum(map(len, partitions))
        if self.stream.unique:
            self.warnings = _scattered(self.stream.unique, partitions)
            partitions = [_without_repeats(self.stream.unique, batch) for batch in partitions]
        if partitions:
            columns = Batch.join(partitions).columns
            identities = {
                use.field
                for rollup in self.stream.rollups
                for use in rollup.uses()
                if use.types == ANY_TYPE and use.setting != "sample"
            }
            for name, kind in self.stream.fields.items():
                missing, distinct = columns[name].null_count, pc.count_distinct(columns[name]).as_py()
                fields.append({"name": name, "type": kind, "missing": missing, "distinct": distinct})
                if not distinct and name in self.stream.derive:
                    self.notes.append(f'the derived field "{name}" has no value in any row.')
                elif not distinct and name not in self.may_lack:
                    problems.append(
                        f'no record has a value for "{self.stream.inputs[name]}". Is it misspelled?'
                    )
                if kind == "number" and name in identities and may_be_rounded(columns[name]):
                    problems.append(
                        f'"{name}" has values from 2^53 on, which a number cannot tell apart. '
                        "Declare it as integer or text."
                    )
            for definition in pipeline.definitions_of(self.stream.name):
                if isinstance(definition, ModelDefinition) and definition.model.labels:
                    continue  # its labels are in another stream, so this sample cannot train it
                condition = condition_of(definition)
                if own := [rows for batch in partitions if len(rows := _meeting(condition, batch))]:
                    state.append({"name": str(definition), **state_size(definition, own)._asdict()})
                else:
                    self.notes.append(f"no row of the sample meets the `where` of {definition}.")
        elif self.filtered:
            why = "`where` or an empty list" if self.stream.explode else "`where`"
            problems.append(f"no row is left after {why}. Is a field or a value misspelled?")
        elif not problems:
            problems.append("there are no records to check.")
        counts = {"accepted": sum(map(len, partitions)), "rejected": len(self.rejected)}
        counts |= {"filtered": self.filtered, "repeated": read - counts["accepted"]}
        found = {
            "fields": fields,
            "state": state,
            "notes": self.notes,
            "warnings": self.warnings,
            "problems": problems,
        }
        return {"stream": self.stream.name, **counts, **found}

    def _rejections(self) -> list[str]:
        counts = Counter(cause_of(reason) for _, reason in self.rejected)
        first = {cause_of(reason): f"{where}: {reason}" for where, reason in reversed(self.rejected)}
        return [f"{count:,} rejected, like {first[cause]}" for cause, count in counts.most_common(10)]


def _meeting(condition: str | None, batch: Batch) -> Batch:
    return batch.only(batch.columns[condition].to_numpy(zero_copy_only=False)) if condition else batch


def _without_repeats(unique: Unique, batch: Batch) -> Batch:
    from sketchwood.workers.input.shaping.seen import SeenIds

    return batch.only(SeenIds(unique).sift(ids_in(batch, unique), batch.times).is_new)


def _scattered(unique: Unique, partitions: list[Batch]) -> list[str]:
    """A warning, if some id is in two partitions."""
    ids = [batch.columns[unique.field].drop_null().unique() for batch in partitions]
    counted = pa.chunked_array(ids, None if ids else pa.string()).value_counts()
    if not len(found := counted.field("values").filter(pc.greater(counted.field("counts"), 1))):
        return []
    return [
        f'{len(found):,} values of "{unique.field}", such as {show(found[0].as_py())}, are in more '
        "than one partition. `unique` drops repeats only within a partition, so have the producer give a "
        "repeat the key of its original."
    ]


def show_report(report: dict[str, Any]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    sampled = f"sampled {report['accepted']:,} good rows and {report['rejected']:,} bad ones."
    left_out = " and ".join(f"{report[why]:,} {why}" for why in ("filtered", "repeated") if report[why])
    print(f"\n{report['stream']}: {sampled}{left_out and f' Left out: {left_out}.'}")
    if report["fields"]:
        table = _table("field", "type", "missing", "distinct")
        for entry in report["fields"]:
            table.add_row(
                printable(entry["name"]), entry["type"], f"{entry['missing']:,}", f"{entry['distinct']:,}"
            )
        console.print(table)
    if report["state"]:
        table = _table("state", "cells", "sample", "a day", "with keep")
        for entry in report["state"]:
            sizes = (entry[size] for size in ("sample_bytes", "bytes_a_day", "kept_bytes"))
            cells = f"{entry['cells']:,}" if entry["cells"] else ""
            table.add_row(entry["name"], cells, *(decimal(size) if size else "" for size in sizes))
        console.print(table)
    show_findings(note=report["notes"], warning=report["warnings"], problem=report["problems"])


def show_findings(**by_kind: list[str]) -> None:
    for kind, findings in by_kind.items():
        for finding in findings:
            print(f"{kind}: {finding}")


def _table(first: str, *others: str) -> Table:
    table = Table()
    table.add_column(first, no_wrap=True)
    for name in others:
        table.add_column(name, justify="right")
    return table

"""Reads a file for a command, with a progress bar and an account of the rejected rows."""

import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.input.file_options import FileOptions

if TYPE_CHECKING:
    from sketchwood.schemas.stream import Stream
    from sketchwood.workers.input.files import FileChunk, InputFile, RejectedRow
    from sketchwood.workers.input.files.reader import Purpose

REJECTS_FILE = "rejected.jsonl"
_CAUSES_SHOWN = 5
_MAX_REJECTED_AT_START = 100  # a file with this many rejected rows and no accepted one is given up


@dataclass(frozen=True)
class FileReader:
    options: FileOptions
    rejects: Path | None = None

    def read(
        self,
        stream: "Stream",
        file: "InputFile",
        *,
        start_row: int = 0,
        folder: Path = Path(),
        purpose: "Purpose" = "count",
        has_bar: bool = True,
    ) -> Iterator["FileChunk"]:
        """Rejected rows are first added to a file, which is in `folder` unless the user named one."""
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

        from sketchwood.workers.input.files import read_file

        rejects = _Rejects(self.rejects or folder / REJECTS_FILE, file.name)
        warnings: list[str] = []
        console = Console(stderr=True)
        label = TextColumn("{task.description}", markup=False)
        columns = (label, BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
        bar = Progress(
            *columns,
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not (has_bar and console.is_terminal),
        )
        accepted = filtered = 0
        with bar:
            task = bar.add_task(file.name, total=file.size)
            for chunk in read_file(
                file, stream, self.options, start_row=start_row, warn=warnings.append, purpose=purpose
            ):
                rejects.keep(chunk.rejected)
                accepted += len(chunk.batch)
                filtered += len(chunk.filtered)
                if not (accepted or filtered or start_row):
                    rejects.stop_if_at_least(_MAX_REJECTED_AT_START)
                yield chunk
                bar.update(task, completed=chunk.bytes_read, description=f"{file.name}: {accepted:,} rows")
        if not (accepted or filtered or start_row):
            rejects.stop_if_at_least(1)
        left_out = f", filtered out {filtered:,}" if filtered else ""
        report = [
            f"{file.name}: read {accepted:,} rows{left_out}{rejects.summary()}",
            *(f"warning: {w}" for w in warnings),
        ]
        print(*report, sep="\n", file=sys.stderr)


class _Rejects:
    def __init__(self, path: Path, file_name: str) -> None:
        self._path = path
        self._file_name = file_name
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, RejectedRow] = {}

    def keep(self, rows: Sequence["RejectedRow"]) -> None:
        from sketchwood.workers.input.records.rows import cause_of

        if not rows:
            return
        try:
            with self._path.open("a", encoding="utf-8") as kept:
                for row in rows:
                    entry = {
                        "file": self._file_name,
                        "line": row.line,
                        "reason": row.reason,
                        "text": row.text,
                    }
                    kept.write(f"{json.dumps(entry)}\n")
                    cause = cause_of(row.reason)
                    self._counts[cause] += 1
                    self._examples.setdefault(cause, row)
        except OSError as error:
            raise SketchwoodError(
                f"{self._path}: {error.strerror}. Name another file for rejected rows with --rejects."
            ) from error

    def stop_if_at_least(self, rows: int) -> None:
        if self._counts.total() >= rows:
            raise SketchwoodError(f"{self._file_name}: stopped, having accepted no row{self.summary()}")

    def summary(self) -> str:
        if not self._counts:
            return "."
        lines = [f" and rejected {self._counts.total():,}, which are kept in {self._path}:"]
        for cause, count in self._counts.most_common(_CAUSES_SHOWN):
            example = self._examples[cause]
            lines.append(f"{count:>9,} like line {example.line}: {example.reason}")
        return "\n".join(lines)

"""What the commands that read files share: arguments, options, progress and the account of rejected rows."""

import glob
import inspect
import json
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from sketchwood.schemas.errors import SketchwoodError, unknown
from sketchwood.schemas.file_options import FileFormat, FileOptions

if TYPE_CHECKING:
    from sketchwood.schemas.files import FileChunk, InputFile, RejectedRow
    from sketchwood.schemas.pipeline import Pipeline
    from sketchwood.schemas.stream import Stream

FilesArgument = Annotated[
    list[str],
    typer.Argument(
        metavar="STREAM=FILE...",
        help="CSV, JSON Lines or Parquet, compressed or not. FILE may be a glob, or - for standard input.",
    ),
]
KeyOption = Annotated[
    str | None, typer.Option(metavar="FIELD", help="Choose each row's partition by this field, not in turn.")
]

_REJECTS_FILE = "rejected.jsonl"
_CAUSES_SHOWN = 5
_HOPELESS = 100  # rejected rows, with none accepted


@dataclass(frozen=True)
class FileReader:
    """Reads files for a command, and tells the user on standard error how that goes."""

    options: FileOptions
    rejects: Path | None = None

    def read(
        self, stream: "Stream", file: "InputFile", *, start_row: int = 0, folder: Path = Path()
    ) -> Iterator["FileChunk"]:
        """Rejected rows are first added to a file, which is in `folder` unless the user named one."""
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

        from sketchwood.schemas.files import read_file

        rejects = _Rejects(self.rejects or folder / _REJECTS_FILE, file.name)
        warnings: list[str] = []
        console = Console(stderr=True)
        label = TextColumn("{task.description}", markup=False)
        columns = (label, BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
        bar = Progress(
            *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
        )
        accepted = 0
        with bar:
            task = bar.add_task(file.name, total=file.size)
            for chunk in read_file(file, stream, self.options, start_row=start_row, warn=warnings.append):
                rejects.keep(chunk.rejected)
                accepted += len(chunk.batch)
                if not accepted and not start_row:
                    rejects.stop_if_at_least(_HOPELESS)
                yield chunk
                bar.update(task, completed=chunk.bytes_read, description=f"{file.name}: {accepted:,} rows")
        if not accepted and not start_row:
            rejects.stop_if_at_least(1)
        report = [
            f"{file.name}: read {accepted:,} rows{rejects.summary()}",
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
        from sketchwood.schemas.records.rows import cause_of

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


def _option(help: str, metavar: str | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Reading files", show_default=False)


def _reader_from_options(
    file_format: Annotated[FileFormat | None, _option("Default: by the file's start and name.")] = None,
    separator: Annotated[str | None, _option("Default: the header's, of , ; | and tab.", "CHARACTER")] = None,
    decimal: Annotated[Literal[".", ","] | None, _option("A CSV file's decimal mark.")] = None,
    encoding: Annotated[str | None, _option("Such as cp1252. Default: UTF-8.", "NAME")] = None,
    absent: Annotated[list[str] | None, _option("A field that the files are known to lack.", "FIELD")] = None,
    rejects: Annotated[
        Path | None, _option(f"Keeps rejected rows. Default: {_REJECTS_FILE}.", "FILE")
    ] = None,
) -> FileReader:
    separator = "\t" if separator in ("tab", "\\t") else separator
    return FileReader(FileOptions(file_format, separator, decimal, encoding, tuple(absent or ())), rejects)


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for reading files, in place of its parameter `reader: FileReader`."""
    added = inspect.signature(_reader_from_options).parameters
    own = [p for p in inspect.signature(command, eval_str=True).parameters.values() if p.name != "reader"]
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *added.values())]

    @wraps(command)
    def with_reader(**arguments: Any) -> None:
        reader = _reader_from_options(**{name: arguments.pop(name) for name in added})
        command(**arguments, reader=reader)

    with_reader.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_reader.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_reader


def input_files(pattern: str) -> list["InputFile"]:
    from sketchwood.schemas.files import InputFile

    if pattern == "-":
        return [InputFile(pattern)]
    path = Path(pattern).expanduser()  # after STREAM=, not every shell expands ~
    if path.exists() or not glob.has_magic(pattern):
        return [InputFile(path)]
    matches = sorted(Path(match) for match in glob.iglob(str(path), recursive=True))  # noqa: PTH207
    if files := [InputFile(match) for match in matches if not match.is_dir()]:
        return files
    raise SketchwoodError(f"{pattern}: no file matches.")


def stream_files(
    pipeline: "Pipeline", arguments: Sequence[str], key: str | None = None
) -> list[tuple["Stream", "InputFile"]]:
    """A bare FILE belongs to the stream named before it, or to the only one."""
    stream = next(iter(pipeline.streams.values())) if len(pipeline.streams) == 1 else None
    pairs = []
    for argument in arguments:
        name, equals, pattern = argument.partition("=")
        if equals and (name in pipeline.streams or not ("/" in name or Path(argument).exists())):
            stream = pipeline.stream(name)
        elif stream is None:
            raise SketchwoodError(
                f"{argument}: name its stream, as in {next(iter(pipeline.streams))}={argument}"
            )
        else:
            pattern = argument
        if key is not None and key not in stream.fields:
            raise SketchwoodError(f"--key: {stream.name} has {unknown('field', key, stream.fields)}")
        pairs += [(stream, file) for file in input_files(pattern)]
    return pairs

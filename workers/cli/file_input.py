"""The arguments and options of the commands that read files."""

import glob
import inspect
import os
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from sketchwood.schemas.errors import SketchwoodError, unknown
from sketchwood.workers.cli.file_reader import REJECTS_FILE, FileReader
from sketchwood.workers.input.file_options import FileFormat, FileOptions

if TYPE_CHECKING:
    from sketchwood.schemas.pipeline import Pipeline
    from sketchwood.schemas.stream import Stream
    from sketchwood.workers.input.files import InputFile

_DATA_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet"}

FilesArgument = Annotated[
    list[str],
    typer.Argument(
        metavar="STREAM=FILE...",
        help="CSV, JSON Lines or Parquet, compressed or not. FILE may be a glob, a folder, or - for stdin.",
    ),
]
KeyOption = Annotated[
    str | None,
    typer.Option(
        metavar="FIELD", help="Choose each row's partition by this field. Default: `unique`'s, or in turn."
    ),
]


def _option(help: str, metavar: str | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Reading files", show_default=False)


def _reader_from_options(
    file_format: Annotated[FileFormat | None, _option("Default: by the file's start and name.")] = None,
    separator: Annotated[str | None, _option("Default: the header's, of , ; | and tab.", "CHARACTER")] = None,
    decimal: Annotated[Literal[".", ","] | None, _option("A CSV file's decimal mark.")] = None,
    encoding: Annotated[str | None, _option("Such as cp1252. Default: UTF-8.", "NAME")] = None,
    absent: Annotated[list[str] | None, _option("A field that the files are known to lack.", "FIELD")] = None,
    rejects: Annotated[Path | None, _option(f"Keeps rejected rows. Default: {REJECTS_FILE}.", "FILE")] = None,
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


def partition_key(stream: "Stream", key: str | None) -> str | None:
    """`unique` finds a repeat only in its original's partition."""
    return key or (stream.unique.field if stream.unique else None)


def input_files(pattern: str) -> list["InputFile"]:
    from sketchwood.workers.input.files import InputFile

    if pattern == "-":
        return [InputFile(pattern)]
    # After STREAM=, not every shell expands ~. Unlike pathlib, os.path does not raise for an unknown user.
    path = Path(os.path.expanduser(pattern))  # noqa: PTH111
    if path.is_dir():
        matches = sorted(each for each in path.rglob("*") if _is_data(each.relative_to(path)))
    elif not glob.has_magic(pattern) or path.exists():
        return [InputFile(path)]
    else:
        matches = sorted(Path(match) for match in glob.iglob(str(path), recursive=True))  # noqa: PTH207
    if files := [InputFile(match) for match in matches if not match.is_dir()]:
        return files
    raise SketchwoodError(f"{pattern}: no file matches.")


def _is_data(path: Path) -> bool:
    """Writers keep other things beside it, such as _SUCCESS and _temporary/."""
    is_hidden = any(part.startswith((".", "_")) for part in path.parts) or path.name == REJECTS_FILE
    return not is_hidden and not _DATA_SUFFIXES.isdisjoint(path.suffixes)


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

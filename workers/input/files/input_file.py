"""A file or pipe, decompressed as it is read."""

import codecs
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa

from sketchwood.schemas.errors import SketchwoodError

LONGEST_LINE = 1 << 24  # characters
_BLOCK = 1 << 21
_PINNED_BYTES = 4096
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}
_MARKED_ENCODINGS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class InputFile:
    """`-` is standard input."""

    def __init__(self, path: Path | str) -> None:
        self._path = None if path == "-" else Path(path)
        self.name = "standard input" if self._path is None else str(path)
        self.path = ""  # absolute, once pinned. A pipe has none.
        self.folders = self._path.parent.resolve().parts if self._path else ()
        self.last_line: int | None = None  # at which reading stops
        self._pinned: os.stat_result | None = None
        self._start = b""
        self._copy: IO[bytes] | None = None
        if self._path is not None and not self._path.exists():
            raise SketchwoodError(f"{path}: no such file.")

    @property
    def size(self) -> int | None:
        """In bytes as stored. None for a pipe, which can be read only once."""
        return self._path.stat().st_size if self._path is not None and self._path.is_file() else None

    @property
    def modified(self) -> float:
        return self._pinned.st_mtime if self._pinned else 0

    def pin(self) -> None:
        """From now on every reading gives the same content, or more of it. A pipe is copied for that."""
        if self.size is None:
            copy = tempfile.NamedTemporaryFile(prefix="sketchwood-")  # noqa: SIM115 - lasts as long as this object
            with self.stored() as stored:
                shutil.copyfileobj(stored, copy)
            copy.flush()
            self._copy, self._path = copy, Path(copy.name)
        elif self._path:
            self.path = str(self._path.resolve())
        with self.stored() as stored:
            self._pinned, self._start = os.fstat(stored.fileno()), stored.read(_PINNED_BYTES)

    @contextmanager
    def open(self) -> Iterator["FileContent"]:
        """Errors raised while the file is open are prefixed with its name."""
        with self.stored() as stored:
            try:
                yield FileContent(stored, self.last_line)
            except (SketchwoodError, pa.ArrowException, UnicodeError) as error:
                raise SketchwoodError(f"{self.name}: {error}") from error

    @contextmanager
    def stored(self) -> Iterator[io.BufferedReader]:
        try:
            with open(self._path or sys.stdin.fileno(), "rb", closefd=self._path is not None) as stored:
                if self._pinned and (
                    os.fstat(stored.fileno()).st_size < self._pinned.st_size
                    or os.pread(stored.fileno(), len(self._start), 0) != self._start
                ):
                    raise SketchwoodError(f"{self.name} was replaced during this run. Run the command again.")
                yield stored
        except OSError as error:
            raise SketchwoodError(f"{self.name}: {error.strerror or error}") from error


class FileContent:
    def __init__(self, stored: io.BufferedReader, last_line: int | None) -> None:
        self._last_line = last_line
        self.has_last_line_end = True  # known once all has been read
        self._stored = stored
        self.stored_size = os.fstat(stored.fileno()).st_size
        start = stored.peek()
        compression = next((name for magic, name in _COMPRESSIONS.items() if start.startswith(magic)), None)
        self.is_compressed = compression is not None
        self.seekable = stored.seekable() and compression is None
        self.bytes = (
            io.BufferedReader(pa.CompressedInputStream(stored, compression)) if compression else stored
        )
        self.start = self.bytes.peek()

    @property
    def bytes_read(self) -> int:
        return self._stored.tell() if self._stored.seekable() else 0

    def encoding(self, stated: str | None) -> str:
        marked = (name for mark, name in _MARKED_ENCODINGS.items() if self.start.startswith(mark))
        return next(marked, "utf-8") if stated is None or codecs.lookup(stated).name == "utf-8" else stated

    def text_blocks(self, encoding: str | None) -> Iterator[str]:
        """Whole lines, each ending in "\\n". Bytes that are not of the encoding become lone surrogates."""
        text = io.TextIOWrapper(self.bytes, self.encoding(encoding), errors="surrogateescape")
        lines_left = self._last_line
        while self.has_last_line_end and lines_left != 0 and (block := text.read(_BLOCK)):
            rest_of_line = "" if block.endswith("\n") else text.readline(LONGEST_LINE)
            if len(rest_of_line) == LONGEST_LINE:
                raise SketchwoodError(
                    f"a line is longer than {LONGEST_LINE >> 20} MiB. Is it one record a line?"
                )
            block += rest_of_line
            if not block.endswith("\n"):
                block, self.has_last_line_end = f"{block}\n", False
            if lines_left is not None:
                if (lines := block.count("\n")) > lines_left:
                    block = block.rsplit("\n", lines - lines_left + 1)[0] + "\n"
                lines_left = max(0, lines_left - lines)
            yield block
        text.detach()  # or else it would close the file

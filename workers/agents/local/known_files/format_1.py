"""Recognizes the files in a file list of format 1, which has only a hash of each one's stored bytes."""

import hashlib
from collections.abc import Iterator, Mapping
from io import BufferedReader
from typing import NamedTuple

from sketchwood.workers.agents.local.file_list import FileRead
from sketchwood.workers.agents.local.known_files.names import uncompressed
from sketchwood.workers.input.files import InputFile

_BLOCK = 1 << 20


class OldFile(NamedTuple):
    id: bytes
    is_whole: bool  # the file has not grown since
    cut_line: int | None  # the number of a line that was half written then


class OldFiles:
    def __init__(self, files: Mapping[bytes, FileRead]) -> None:
        self.unmatched = {file_id: read for file_id, read in files.items() if read.size and read.rows}
        self.compressed = {
            uncompressed(r.name): i for i, r in files.items() if uncompressed(r.name) != r.name
        }
        self._sizes = sorted({read.size for read in self.unmatched.values()})

    def longest_start_of(self, file: InputFile) -> OldFile | None:
        if not self.unmatched:
            return None
        with file.open() as content:
            found = list(self._starts(content.bytes))
            compressed = content.is_compressed
        if compressed:
            with file.stored() as stored:
                found += [old._replace(cut_line=None) for old in self._starts(stored)]
        return max(found, key=lambda old: (old.is_whole, self.unmatched[old.id].rows), default=None)

    def _starts(self, data: BufferedReader) -> Iterator[OldFile]:
        digest, position, line, last = hashlib.sha256(), 0, 1, b""
        for size in self._sizes:
            while position < size:
                if not (block := data.read(min(_BLOCK, size - position))):
                    return
                digest.update(block)
                position, line, last = position + len(block), line + block.count(b"\n"), block[-1:]
            if digest.digest() in self.unmatched:
                following = data.peek()[:1]
                is_cut = last not in b"\r\n\0" and following not in b"\r\n"
                yield OldFile(digest.digest(), not following, line if is_cut else None)

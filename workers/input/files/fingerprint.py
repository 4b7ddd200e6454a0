"""A file's uncompressed content, hashed line by line, so that a longer or shorter version is recognized."""

import codecs
import hashlib
import io
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice

import msgspec
import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.columns import Hashes, Spans, bytes_of
from sketchwood.workers.input.file_options import FileFormat, FileOptions
from sketchwood.workers.input.files.csv_header import SEARCHED_LINES, Header, header_naming
from sketchwood.workers.input.files.input_file import FileContent, InputFile
from sketchwood.workers.input.files.tables import format_of

FIRST_LINES = 16  # these get 64-bit hashes, because short files collide most easily
_FIRST_ROW_BYTES = 1000
_LONGEST_QUOTED_LINES = 1000


class Fingerprint(msgspec.Struct, frozen=True):
    """Lines are counted from the first row, so a header alone makes no two files alike."""

    digest: bytes  # of all the content; empty if only its first lines are meant
    header: bytes = b""  # a hash
    first_row: bytes = b""
    first_hashes: tuple[int, ...] = ()
    line_hashes: bytes = b""  # two bytes a line, of that line and all before it
    open_line: bytes = b""  # the last line, if it has no line end

    @property
    def lines(self) -> int:
        return len(self.line_hashes) // 2

    def first(self, lines: int) -> "Fingerprint":
        if lines == self.lines:
            return self
        hashes = self.first_hashes[:lines], self.line_hashes[: 2 * lines]
        return Fingerprint(b"", self.header, self.first_row, *hashes)

    def shared_lines(self, other: "Fingerprint") -> int:
        lines = min(self.lines, other.lines) if self.header == other.header else 0
        for line, ours in enumerate(self.first_hashes[:lines]):
            if ours != other.first_hashes[line]:
                return line
        differ = np.not_equal(*(np.frombuffer(f.line_hashes, "<u2", lines) for f in (self, other)))
        return int(differ.argmax()) if differ.any() else lines


@dataclass(frozen=True)
class Scan:
    """The result of one pass over a file."""

    file: InputFile
    format: FileFormat
    fingerprint: Fingerprint
    size: int  # uncompressed
    encoding: str = "latin-1"  # in which the lines were hashed
    header_lines: int = 0
    ended_lines: int = 0  # before a last row that lacks its line end or its closing quote
    cut_short: bool = False  # the last row is truncated

    def line_number(self, line: int) -> int:
        return self.header_lines + line + 1

    def line(self, line: int) -> bytes:
        """Reads the file again, which is rarely needed."""
        with self.file.open() as content:
            lines = (text for block in content.text_blocks(self.encoding) for text in io.StringIO(block))
            return _bytes(next(islice(lines, self.header_lines + line, None))[:-1], self.encoding)


def scan_file(file: InputFile, inputs: Mapping[str, str], options: FileOptions) -> Scan:
    file.pin()
    with file.open() as content:
        file_format = options.format or format_of(file, content, options)
        if file_format == "parquet":
            digest = hashlib.file_digest(content.bytes, "sha256").digest()
            return Scan(file, file_format, Fingerprint(digest), content.stored_size)
        return _scan_text(file, content, file_format, inputs, options)


def _scan_text(
    file: InputFile,
    content: FileContent,
    file_format: FileFormat,
    inputs: Mapping[str, str],
    options: FileOptions,
) -> Scan:
    encoding = content.encoding(options.encoding)
    # Latin-1 leaves the bytes as they are, so a file is the same file under any --encoding.
    hashed_as = encoding if len("\n\n".encode(encoding)) - len("\n".encode(encoding)) > 1 else "latin-1"
    text_encoding = encoding if hashed_as == "latin-1" else "utf-8"
    blocks = (_bytes(block, hashed_as) for block in content.text_blocks(hashed_as))
    block = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
    top = list(islice(io.BytesIO(block), SEARCHED_LINES + 1))
    header = None
    if file_format == "csv":
        texts = [line.decode(text_encoding, "replace") for line in top[:SEARCHED_LINES]]
        header = header_naming(inputs, texts, options.separator)
    header_lines = header.lines if header else 0
    header_hash = hashlib.sha256(b"".join(top[:header_lines])).digest()[:8]
    while header_lines < len(top) and not top[header_lines].strip(b",;| \t\n"):
        header_lines += 1
    block = block[sum(map(len, top[:header_lines])) :] or next(blocks, b"")
    first_row = block[:_FIRST_ROW_BYTES].partition(b"\n")[0]

    digest, first_hashes, line_hashes = hashlib.sha256(header_hash), list[int](), bytearray()
    total, size, quotes, previous, last = np.uint64(0), 0, 0, b"", b""
    while block:
        data = bytes_of(block)
        hashes = _hashes_of_lines(data)
        digest.update(hashes.tobytes())
        first_hashes += hashes[: FIRST_LINES - len(first_hashes)].tolist()
        sums = hashes.cumsum() + total
        line_hashes += ((sums ^ sums >> 32) * np.uint64(0x9E3779B97F4A7C15) >> 48).astype("<u2").tobytes()
        if header and b'"' in block:
            quotes += int(np.count_nonzero(data == ord('"')))
        total, size, previous, last, block = sums[-1], size + len(block), last, block, next(blocks, b"")

    ending = (previous + last).rsplit(b"\n", _LONGEST_QUOTED_LINES)[:-1]
    open_line = ending[-1] if ending and not content.has_last_line_end else b""
    fingerprint = Fingerprint(
        digest.digest(), header_hash, first_row, tuple(first_hashes), bytes(line_hashes), open_line
    )
    scan = Scan(file, file_format, fingerprint, size, hashed_as, header_lines, fingerprint.lines)
    if header:
        unended, cut_short = _last_csv_row(ending, bool(open_line), quotes % 2 == 1, header, text_encoding)
    else:
        unended, cut_short = bool(open_line), bool(open_line) and not _is_json(open_line, text_encoding)
    return replace(scan, ended_lines=fingerprint.lines - unended, cut_short=cut_short)


def _bytes(text: str, encoding: str) -> bytes:
    return text.encode("latin-1" if encoding == "latin-1" else "utf-8", "surrogateescape")


def _hashes_of_lines(data: NDArray[np.uint8]) -> Hashes:
    ends = np.flatnonzero(data == ord("\n")) + 1
    return Spans(data, np.concatenate([[0], ends[:-1]]), ends).hashes()


def _is_json(line: bytes, encoding: str) -> bool:
    try:
        msgspec.json.decode(line.decode(encoding, "replace"), type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def _last_csv_row(
    lines: list[bytes], is_open: bool, odd_quotes: bool, header: Header, encoding: str
) -> tuple[int, bool]:
    """How many lines the last row has if it has not ended, and whether it is plainly cut short."""
    if not is_open and not odd_quotes:
        return 0, False
    texts = [line.decode(encoding, "replace") for line in lines]
    odd = [at for at, text in enumerate(texts) if text.count('"') % 2]
    width = len(header.names)
    is_quoted = odd_quotes and odd and header.cells(texts[odd[-1] :]) is None
    # Full rows after a quote show that it is a stray one, which costs only its own line.
    if is_quoted and not any(len(header.cells([text]) or ()) == width for text in texts[odd[-1] + 1 :]):
        return len(texts) - odd[-1], True
    if not is_open:
        return 0, False
    start = odd[-2] if not odd_quotes and len(odd) > 1 and odd[-1] == len(texts) - 1 else len(texts) - 1
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    decoder.decode(lines[-1])
    half_a_character = bool(decoder.getstate()[0])
    cells = header.cells(texts[start:])
    return len(texts) - start, half_a_character or cells is None or len(cells) < header.named

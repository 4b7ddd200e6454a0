"""Matches the files of one command with the known ones, before any row is counted."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, NamedTuple

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.stream import Stream
from sketchwood.workers.agents.local.file_list import FileList, FileRead
from sketchwood.workers.agents.local.known_files.format_1 import OldFile, OldFiles
from sketchwood.workers.agents.local.known_files.index import CONTENT_FORMAT, Content, Index, KnownFile
from sketchwood.workers.agents.local.known_files.names import are_copies, partition_of
from sketchwood.workers.input.file_options import FileOptions
from sketchwood.workers.input.files.fingerprint import Scan
from sketchwood.workers.input.files.tables import raw_blocks

Overlap = Literal["count", "skip"]

_CHANCE_LINES = 10  # without event times, unrelated files may begin with this many equal rows
_STILL_WRITTEN_S = 3600


@dataclass(eq=False)
class Reading:
    """What `run` does with one file."""

    scan: Scan
    lines: int  # those to read. The rest may be half written.
    known: KnownFile | None = None  # None for a file with no rows
    copy_of: "Reading | None" = None  # another file of the command, which has all of these rows
    is_older: bool = False  # than the known file
    has_grown: bool = False
    is_migrated: bool = False  # from a file list of format 1
    rereads_last_row: bool = False  # which was rejected for being half written
    head_start: dict[bytes, FileRead] = field(default_factory=dict)  # rows counted from another file


class _Relation(IntEnum):
    DIFFERS = 1  # after lines in common
    COMPLETES = 2  # has more of the known file's last line
    CUT_COPY = 3  # is the known file up to the middle of a line
    CONTAINED = 4
    GROWN = 5


class _Match(NamedTuple):
    known: KnownFile
    relation: _Relation
    shared: int


class Planner:
    """For one stream. One file of the command claims a known file; any other is its copy, or is new."""

    def __init__(
        self, stream: Stream, file_list: FileList, options: FileOptions, overlap: Overlap | None
    ) -> None:
        self._stream = stream
        self._file_list = file_list
        self._options = options
        self._overlap = overlap
        self._index = Index()
        self._claims: dict[KnownFile, Reading] = {}
        files = file_list.files(stream.name)
        for file_id, data in file_list.contents(stream.name):
            content = CONTENT_FORMAT.decode(data)
            path = os.fsdecode(content.path)
            self._index.add(KnownFile(file_id, files.pop(file_id, FileRead(path)).name, path, content))
        self._old = OldFiles(files)

    def plan(self, scans: Sequence[Scan]) -> list[Reading]:
        readings = [Reading(s, s.ended_lines if s.cut_short else s.fingerprint.lines) for s in scans]
        left = [reading for reading in readings if reading.scan.size]
        for claim in (self._claim_unchanged, self._claim_moved):
            left = [reading for reading in left if not claim(reading)]
        old = {reading: self._old.longest_start_of(reading.scan.file) for reading in left}
        left = [r for r in left if not ((found := old[r]) and found.is_whole and self._claim_old(r, found))]
        for reading in sorted(left, key=lambda reading: -reading.scan.size):
            match, found = self._best_match(reading.scan), old[reading]
            is_known = match and match.relation != _Relation.DIFFERS
            if is_known or not (found and self._claim_old(reading, found)):
                self._place(reading, match)
        return readings

    def _claim_unchanged(self, reading: Reading) -> bool:
        for known in self._index.at(reading.scan.file.path):
            if known.content.fingerprint.digest == reading.scan.fingerprint.digest:
                if known in self._claims:
                    reading.copy_of = self._claims[known]
                else:
                    self._claim(reading, known, reading.scan.fingerprint.lines)
                return True
        return False

    def _claim_moved(self, reading: Reading) -> bool:
        for equal in self._index.equal_to(reading.scan.fingerprint, reading.scan.file.path):
            while equal and equal[-1] in self._claims:
                equal.pop()
            if equal:
                self._claim(reading, equal[-1], reading.scan.fingerprint.lines)
                return True
        return False

    def _claim_old(self, reading: Reading, old: OldFile) -> bool:
        if self._old.unmatched.pop(old.id, None) is None:
            return False
        scan = reading.scan
        if old.cut_line and scan.format == "csv" and not self._skips_half_line(scan, old.cut_line):
            return False
        reading.is_migrated, reading.has_grown = True, not old.is_whole
        reading.rereads_last_row = bool(old.cut_line) and scan.format == "jsonl"
        if old.is_whole:
            reading.lines = scan.fingerprint.lines
        self._add(reading, old.id).content.last_row_rejected = old.is_whole and scan.cut_short
        return True

    def _best_match(self, scan: Scan) -> _Match | None:
        def rank(match: _Match) -> tuple[bool, bool, int, bool, int]:
            is_version = match.relation != _Relation.DIFFERS
            in_place = is_version and match.known.path == scan.file.path and match.known not in self._claims
            return in_place, is_version, match.shared, match.known not in self._claims, match.relation

        matches = (_compare(scan, known) for known in self._index.near(scan.fingerprint, scan.file.path))
        return max(filter(None, matches), key=rank, default=None)

    def _place(self, reading: Reading, match: _Match | None) -> None:
        scan = reading.scan
        if self._may_be_half_written(scan, match):
            reading.lines = scan.ended_lines
        if match is None:
            self._add_new(reading)
        elif match.relation == _Relation.DIFFERS:
            self._add_different(reading, match)
        elif (rival := self._claims.get(match.known)) and not self._is_copy(reading, rival):
            self._add_new(reading)
        elif rival and rival.scan.size >= scan.size:
            reading.copy_of = rival
        else:
            self._claim_version(reading, match)
            if rival and reading.known is match.known:
                rival.copy_of, reading.is_migrated = reading, rival.is_migrated

    def _claim_version(self, reading: Reading, match: _Match) -> None:
        scan, known = reading.scan, match.known
        if match.relation == _Relation.CUT_COPY:
            if not self._stream.time and match.shared < _CHANCE_LINES and not self._skips(scan, known.name):
                return self._add_new(reading)
            reading.lines = scan.ended_lines
        elif match.relation == _Relation.CONTAINED:
            if not scan.cut_short:
                reading.lines = scan.fingerprint.lines
        elif match.relation == _Relation.COMPLETES:
            reading.rereads_last_row = known.content.last_row_rejected
            was_counted = any(
                read.finished for read in self._file_list.reads(self._stream.name, known.id).values()
            )
            if was_counted and not reading.rereads_last_row:
                if not self._skips_half_line(scan, scan.line_number(match.shared)):
                    return self._add_new(reading)
                reading.lines = max(reading.lines, match.shared + 1)
        if match.relation in (_Relation.GROWN, _Relation.COMPLETES):
            reading.has_grown = True
            known.path, known.content = scan.file.path, _content_of(reading)
            self._index.add(known)
        reading.is_older = reading.lines < known.content.fingerprint.lines
        return self._claim(reading, known, reading.lines)

    def _add_different(self, reading: Reading, match: _Match) -> None:
        scan, known = reading.scan, match.known
        elsewhere = not known.path or known.path != scan.file.path
        by_chance = not self._stream.time and match.shared < _CHANCE_LINES and elsewhere
        line = scan.line_number(match.shared)
        if not by_chance and self._skips(scan, known.name, f" up to line {line - 1:,}, and then differs"):
            reads = self._file_list.reads(self._stream.name, known.id)
            if (rival := self._claims.get(known)) and (rival.has_grown or not reads):
                raise SketchwoodError(f"{scan.file.name}: run {known.name} first, in a command of its own.")
            blocks = raw_blocks(scan.file, self._stream.inputs, self._options)
            rows = sum(rows.rows_before(line) for rows in blocks)
            for definition_id, read in reads.items():
                reading.head_start[definition_id] = FileRead(scan.file.name, rows=min(rows, read.rows))
        self._add(reading, os.urandom(16))

    def _add_new(self, reading: Reading) -> None:
        name = reading.scan.file.name
        old = self._old.compressed.get(name, b"")
        packed = self._old.unmatched.get(old)
        if packed and self._settled(f"{name} may be {packed.name}, unpacked"):
            reading.is_migrated = True
            self._add(reading, old)
        elif reading.lines or reading.scan.format == "parquet":
            self._add(reading, os.urandom(16))

    def _add(self, reading: Reading, file_id: bytes) -> KnownFile:
        known = KnownFile(file_id, reading.scan.file.name, reading.scan.file.path, _content_of(reading))
        self._index.add(known)
        self._claim(reading, known, reading.lines)
        return known

    def _claim(self, reading: Reading, known: KnownFile, lines: int) -> None:
        reading.known, reading.lines, self._claims[known] = known, lines, reading

    def _may_be_half_written(self, scan: Scan, match: _Match | None) -> bool:
        """A CSV row cut in its last cell looks whole, except in a live log that always ends its lines."""
        earlier = self._index.at(scan.file.path) + (
            [match.known] if match and match.relation == _Relation.GROWN else []
        )
        return (
            scan.format == "csv"
            and bool(earlier)
            and not earlier[-1].content.fingerprint.open_line
            and time.time() - scan.file.modified < _STILL_WRITTEN_S
        )

    def _is_copy(self, reading: Reading, rival: Reading) -> bool:
        ours, theirs = reading.scan, rival.scan
        partitions = {partition_of(ours.file.path), partition_of(theirs.file.path)}
        if len(partitions) > 1 and all(partitions):
            return False
        equal = ours.fingerprint.digest == theirs.fingerprint.digest
        copies = are_copies(ours.file.path, theirs.file.path, equal=equal, timed=bool(self._stream.time))
        if copies is None:
            return self._skips(ours, theirs.file.name)
        return copies

    def _skips(self, scan: Scan, other: str, how_far: str = "") -> bool:
        return self._settled(f"{scan.file.name} has the same rows as {other}{how_far}")

    def _settled(self, doubt: str) -> bool:
        if self._overlap is None:
            raise SketchwoodError(
                f"{doubt}. Nothing was counted. Pass --overlap skip if the rows in common are the same "
                "events, or --overlap count if they are others."
            )
        return self._overlap == "skip"

    def _skips_half_line(self, scan: Scan, line: int) -> bool:
        if self._overlap is None:
            raise SketchwoodError(
                f"{scan.file.name}: line {line:,} had no line end when it was counted, and has since become "
                "longer. Nothing was counted now. For right totals, run the files into a new --state folder. "
                "To go on, keeping that one row as it was read, pass --overlap skip."
            )
        return self._overlap == "skip"


def _content_of(reading: Reading) -> Content:
    return Content(os.fsencode(reading.scan.file.path), reading.scan.fingerprint.first(reading.lines))


def _compare(scan: Scan, known: KnownFile) -> _Match | None:
    ours, theirs = scan.fingerprint, known.content.fingerprint
    if ours.digest == theirs.digest:
        return _Match(known, _Relation.CONTAINED, ours.lines)
    if not ours.lines or not theirs.lines or ours.header != theirs.header:
        return None
    shared = ours.shared_lines(theirs)
    if shared == ours.lines == theirs.lines and theirs.digest:  # two bytes of hash agree by chance
        shared -= 1
    if shared == ours.lines:
        return _Match(known, _Relation.CONTAINED, shared)
    if shared == theirs.lines:
        return _Match(known, _Relation.GROWN, shared)
    their_line = theirs.open_line if shared == theirs.lines - 1 else b""
    if not shared and not (
        ours.first_row.startswith(theirs.first_row) or theirs.first_row.startswith(ours.first_row)
    ):
        return None
    if their_line and scan.line(shared).startswith(their_line):
        return _Match(known, _Relation.COMPLETES, shared)
    is_last = ours.open_line and shared == ours.lines - 1
    # Of the known file's lines, only the first and an open one can be compared with half a line.
    fits = (
        their_line.startswith(ours.open_line) if their_line else theirs.first_row.startswith(ours.first_row)
    )
    if is_last and fits:
        return _Match(known, _Relation.CUT_COPY, shared)
    return _Match(known, _Relation.DIFFERS, shared) if shared else None

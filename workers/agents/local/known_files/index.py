"""Finds the known files that a file may be a version of, without comparing it with all of them."""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from dataclasses import dataclass

import msgspec

from sketchwood.schemas.stored import StoredFormat
from sketchwood.workers.agents.local.known_files.names import partition_of
from sketchwood.workers.input.files.fingerprint import Fingerprint


class Content(msgspec.Struct):
    """A file as far as it has been read."""

    path: bytes  # empty for a pipe
    fingerprint: Fingerprint
    last_row_rejected: bool = False


CONTENT_FORMAT = StoredFormat[Content]("description of a file", 1, Content)


@dataclass(eq=False)
class KnownFile:
    id: bytes
    name: str
    path: str
    content: Content


_Order = tuple[bytes, bytes, tuple[int, ...]]


class Index:
    def __init__(self) -> None:
        self._by_path: dict[str, list[KnownFile]] = defaultdict(list)
        self._by_digest: dict[tuple[str, ...], dict[bytes, list[KnownFile]]] = defaultdict(dict)
        self._sorted: dict[tuple[str, ...], list[tuple[_Order, KnownFile]]] = defaultdict(list)

    def add(self, known: KnownFile) -> None:
        fingerprint, partition = known.content.fingerprint, partition_of(known.path)
        self._by_path[known.path].append(known)
        equal = self._by_digest[partition].setdefault(fingerprint.digest, [])
        if not equal or not fingerprint.digest:
            insort(self._sorted[partition], (_order(fingerprint), known), key=_first)
        equal.append(known)

    def at(self, path: str) -> list[KnownFile]:
        return self._by_path[path] if path else []

    def equal_to(self, fingerprint: Fingerprint, path: str) -> list[list[KnownFile]]:
        """The index's own lists, from which a caller may remove the files that it has matched."""
        return [self._by_digest[p].get(fingerprint.digest, []) for p in self._partitions(path)]

    def near(self, fingerprint: Fingerprint, path: str) -> list[KnownFile]:
        """In sorted order, the files with the longest start in common are neighbours."""
        found, order = self.at(path)[-2:], _order(fingerprint)
        for files in map(self._sorted.__getitem__, self._partitions(path)):
            start, end = bisect_left(files, order, key=_first), bisect_right(files, order, key=_first)
            found += [known for _, known in files[max(0, start - 2) : end + 2]]
        return list(dict.fromkeys(found))

    def _partitions(self, path: str) -> list[tuple[str, ...]]:
        partition = partition_of(path)
        return [partition, ()] if partition else list(self._sorted)


def _order(fingerprint: Fingerprint) -> _Order:
    return fingerprint.header or fingerprint.digest, fingerprint.first_row, fingerprint.first_hashes


def _first(pair: tuple[_Order, KnownFile]) -> _Order:
    return pair[0]

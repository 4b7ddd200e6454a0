"""A `Disk` that fetches single records from the aggregator's changelog, for readers that keep no replica."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from threading import Lock

from sketchwood.schemas.batch import Record
from sketchwood.workers.kafka.reader import OutOfRangeError, PartitionReader, TopicPartition
from sketchwood.workers.kafka.topics import TIMEOUT_S, BrokerError
from sketchwood.workers.state import keys
from sketchwood.workers.state.manifest import PageRef, change_of

_CACHE_BYTES = 64 * 2**20
_FIRST_WINDOW, _DENSE_WINDOW = 16, 64  # offsets. A record is at most a chunk, or a manifest
_NEAR = 2  # offsets that are read sooner than they are skipped


@dataclass
class _Tail:
    """What a backward scan has seen of one partition, from its end back to `start`."""

    first: int
    start: int
    window: int = _FIRST_WINDOW
    replaced: set[tuple[bytes, int]] = field(default_factory=set)  # deleted manifests' stores and sequences
    settled: set[bytes] = field(default_factory=set)  # stores whose newest manifest has been seen


class ChangelogDisk:
    """Has the manifests that `find_manifest` has passed, and the chunks of pages given to `locate`."""

    def __init__(self, reader: PartitionReader) -> None:
        self._reader = reader
        self._tails: dict[TopicPartition, _Tail] = {}
        self._ends: dict[TopicPartition, int] = {}
        self._manifests: defaultdict[bytes, dict[bytes, bytes]] = defaultdict(dict)  # by store
        self._locations: dict[bytes, tuple[TopicPartition, int]] = {}
        self._chunks: dict[bytes, bytes] = {}  # from the oldest fetched
        self._cached_bytes = 0
        self._next: tuple[TopicPartition, int] | None = None  # where the reader is
        self._lock = Lock()

    def refresh(self) -> None:
        """The next `find_manifest` looks at the changelog's end again."""
        self._tails.clear()

    def find_manifest(self, store: bytes, tp: TopicPartition) -> None:
        """Read backwards to a manifest after which its predecessor was deleted, as only a winner does.

        The last manifest alone could be an old one, from a writer that had been frozen.
        """
        if tp not in self._tails:
            first, self._ends[tp] = self._reader.bounds(tp)
            self._tails[tp] = _Tail(first, self._ends[tp])
        tail = self._tails[tp]
        while store not in tail.settled and tail.start > tail.first:
            start = max(tail.first, tail.start - tail.window)
            count, manifests = 0, []
            for record in self._read(tp, start, tail.start):
                if start <= record.offset() < tail.start:
                    count += 1
                    manifests += [record] * keys.is_manifest(record.key() or b"")
            for record in reversed(manifests):
                self._note(tail, record)
            is_sparse = 2 * count < tail.window  # compacted
            tail.start, tail.window = start, 2 * tail.window if is_sparse else _DENSE_WINDOW

    def locate(self, store: bytes, tp: TopicPartition, page: PageRef) -> None:
        if keys.chunk_key(store, page.id, 0) not in self._locations:
            self._locations |= {key: (tp, at) for at, key in enumerate(page.keys(store), page.position)}

    def keys(self, start: bytes, end: bytes) -> Iterator[bytes]:
        return iter(sorted(key for key in self._manifests[start[: keys.STORE_SIZE]] if start <= key < end))

    def get(self, key: bytes) -> bytes:
        if keys.is_manifest(key):
            return self._manifests[key[: keys.STORE_SIZE]][key]
        with self._lock:
            if key not in self._chunks:
                self._fetch(key)
            return self._chunks[key]

    def _note(self, tail: _Tail, record: Record) -> None:
        key, value = change_of(record.key() or b"", record.value(), record.offset())
        store = key[: keys.STORE_SIZE]
        if store in tail.settled:
            return
        sequence = keys.page_of(key).sequence
        if value is None:
            tail.replaced.add((store, sequence))
        else:
            self._manifests[store][key] = value
            if (store, sequence - 1) in tail.replaced:
                tail.settled.add(store)

    def _fetch(self, key: bytes) -> None:
        """The chunk is at its position or later, but before any record of a later checkpoint."""
        tp, position = self._locations[key]
        store, sequence = key[: keys.STORE_SIZE], keys.page_of(key).sequence
        for record in self._read(tp, position, self._ends[tp]):
            other = record.key() or b""
            if other == key or (other.startswith(store) and keys.page_of(other).sequence > sequence):
                return

    def _read(self, tp: TopicPartition, start: int, end: int) -> Iterator[Record]:
        """About these offsets. Every chunk that comes is cached."""
        if self._next is None or self._next[0] != tp or not 0 <= start - self._next[1] <= _NEAR:
            self._reader.assign({tp: start})
            self._next = tp, start
        heard_at = time.monotonic()
        while self._next[1] < end:
            if time.monotonic() - heard_at > 4 * TIMEOUT_S:
                raise BrokerError(f'topic "{tp.topic}" has stopped answering.')
            try:
                lot = self._reader.read(_DENSE_WINDOW, 0, 0.5)
            except OutOfRangeError as error:
                raise BrokerError(f"{error}. Try again.") from None
            for fetched in lot:
                self._next, heard_at = (tp, fetched.end), time.monotonic()
                for record in fetched.records:
                    self._cache(record.key() or b"", record.value())
                yield from fetched.records

    def _cache(self, key: bytes, value: bytes | None) -> None:
        if value is not None and not keys.is_manifest(key) and key not in self._chunks:
            self._chunks[key] = value
            self._cached_bytes += len(value)
            while self._cached_bytes > _CACHE_BYTES:
                self._cached_bytes -= len(self._chunks.pop(next(iter(self._chunks))))

import random

import pytest

from sketchwood.workers.state import keys
from sketchwood.workers.state.manifest import CHUNK_SIZE
from sketchwood.workers.state.store import BrokenCheckpointError, StateStore
from sketchwood.workers.state.writer import StoreWriter
from tests.support.calm import Notebook

STORE = keys.partition_store(b"a rollup", 0)


def restore(journal, writer):
    return StoreWriter(journal, 0, STORE, writer * 8, "the rollup")


def write_manifest(store):
    store.write_index_if_due()
    store.write_manifest(0, b"")


def contents(journal):
    store = StateStore(journal.memory, STORE)
    return [store.read(page) for page in store.labelled()]


@pytest.mark.parametrize("writers", [(b"a", b"z"), (b"z", b"a")])
def test_of_two_manifests_with_one_sequence_number_the_earlier_counts(writers):
    journal = Notebook()
    for store in [restore(journal, writer) for writer in writers]:
        store.write((), store.writer)
        write_manifest(store)
    assert contents(journal) == [writers[0] * 8]


def test_any_range_of_a_page_is_read_across_its_chunks():
    journal, data = Notebook(), random.Random(0).randbytes(2 * CHUNK_SIZE + 5)
    page = (store := restore(journal, b"a")).write((), data)
    edges = [0, 1, CHUNK_SIZE - 1, CHUNK_SIZE, CHUNK_SIZE + 1, 2 * CHUNK_SIZE, len(data), len(data) + 1]
    assert all(
        store.read(page, start, end) == data[start:end] for start in edges for end in edges if start <= end
    )


def test_a_manifest_stays_short_however_many_pages_are_live():
    journal = Notebook()
    store = restore(journal, b"a")
    for number in range(400):
        store.write((), b"%d" % number)
        write_manifest(store)
        store.settle()
        assert len(store.manifest.added) < 30
    assert contents(journal) == [b"%d" % number for number in range(400)]


def test_a_restore_refuses_a_checkpoint_that_lacks_a_chunk():
    journal = Notebook()
    page = (store := restore(journal, b"a")).write((), bytes(2 * CHUNK_SIZE))
    write_manifest(store)
    journal.put(0, page.keys(STORE)[1], None)
    with pytest.raises(BrokenCheckpointError, match="the rollup: stored pages are missing"):
        restore(journal, b"b")

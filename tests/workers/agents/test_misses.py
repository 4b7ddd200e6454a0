from sketchwood.schemas.batch import Copy
from sketchwood.workers.agents.ingest.misses import Misses


def test_a_letter_holds_only_where_its_tenure_reached_a_checkpoint():
    stored = []
    first = Misses(b"lineage", b"1", stored)
    first.note([3, 5])
    second = Misses(b"lineage", b"2", stored)  # the first went on to reject 8, and died
    second.note([9])
    named = frozenset([first.name])
    assert [second.include(Copy(offset, named)) for offset in (3, 5, 8, 9)] == [True, True, False, False]
    assert second.include(Copy(9, named | {second.name}))
    assert not Misses(b"edited", b"1", stored).include(Copy(3, named))


def test_old_tenures_take_bounded_room_and_their_letters_still_hold():
    stored, copies = [], []
    for tenure in range(1000):
        misses = Misses(b"lineage", tenure.to_bytes(8), stored)
        misses.note([10 * tenure])
        copies.append(Copy(10 * tenure, frozenset([misses.name])))
    assert len(stored) == 256
    assert all(map(misses.include, copies))

from sketchwood.schemas.batch import Copy
from sketchwood.workers.agents.ingest.misses import Misses


def test_a_letter_holds_only_where_its_writer_reached_a_checkpoint():
    stored = []
    first = Misses(b"epoch", b"1", stored)
    first.note([3, 5])
    second = Misses(b"epoch", b"2", stored)  # the first went on to reject 8, and died
    second.note([9])
    named = frozenset([first.name])
    assert [second.include(Copy(offset, named)) for offset in (3, 5, 8, 9)] == [True, True, False, False]
    assert second.include(Copy(9, named | {second.name}))
    assert not Misses(b"edited", b"1", stored).include(Copy(3, named))


def test_old_writers_take_bounded_room_and_their_letters_still_hold():
    stored, copies = [], []
    for writer in range(1000):
        misses = Misses(b"epoch", writer.to_bytes(8), stored)
        misses.note([10 * writer])
        copies.append(Copy(10 * writer, frozenset([misses.name])))
    assert len(stored) == 256
    assert all(map(misses.include, copies))

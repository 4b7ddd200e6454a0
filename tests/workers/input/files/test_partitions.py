from zlib import crc32

from sketchwood.workers.input.files import partitions_of
from tests.support.records import decode, stream_of

BATCH = decode(stream_of({"id": "integer"}), [{"id": id} for id in (7, "bad", 7.0, None, 8)]).batch


def test_rows_go_in_turn_by_their_number_in_the_file():
    assert partitions_of(BATCH, 3).tolist() == [0, 2, 0, 1]


def test_rows_go_by_the_hash_of_their_keys_text():
    assert partitions_of(BATCH, 100, "id").tolist() == [crc32(b"7") % 100] * 2 + [3, crc32(b"8") % 100]

"""The envelope of stored values, for plain state and for structs."""

import msgspec
import pytest

from sketchwood import algorithms
from sketchwood.algorithms.core.errors import FormatError
from sketchwood.algorithms.core.storage import pack, unpack
from sketchwood.schemas.stored import StoredFormat

READERS = [
    lambda data, **options: unpack("list", 3, data, **options),
    lambda data, **options: StoredFormat("list", 3, list[int], **options).decode(data),
]


@pytest.mark.parametrize("read", READERS)
def test_the_formats_from_the_oldest_to_the_current_one_open_and_no_others(read):
    assert read(pack("list", 3, [7])) == read(pack("list", 2, [7]), oldest=2) == [7]
    for version, options in [(2, {}), (1, {"oldest": 2}), (4, {"oldest": 2})]:
        with pytest.raises(FormatError, match=f"in format {version}, and this release reads format 3"):
            read(pack("list", version, [7]), **options)


@pytest.mark.parametrize("read", READERS)
def test_other_bytes_are_refused(read):
    with pytest.raises(FormatError, match="hold 'map', not 'list'"):
        read(pack("map", 3, [7]))
    for damaged in (b"", b"text", pack("list", 3, [7, 8])[:-1], pack("list", 3, [7]) + b"\0"):
        with pytest.raises(FormatError, match="a stored list is damaged"):
            read(damaged)


def test_learners_whose_state_has_grown_write_a_format_that_the_first_release_refuses():
    learners = [algorithms.CVFDT(), algorithms.VFDT(), algorithms.OnlineLinearClassifier()]
    learners += [algorithms.OnlineKMeans(), algorithms.OnlinePCA(k=1)]
    stored = [learner.to_bytes() for learner in learners]
    for data in (*stored, learners[0].snapshot(), learners[2].to_compact_bytes()):
        assert msgspec.msgpack.decode(data)[1] > 1

from contextlib import closing

import pytest

from sketchwood.workers.state.disk import DiskError, RocksDisk, open_database


def test_a_frozen_disk_ignores_later_writes_and_deletions(tmp_path):
    keys = [b"key%04d" % number for number in range(1500)]
    with closing(RocksDisk(open_database(tmp_path))) as disk:
        disk.apply((key, b"old") for key in keys)
        frozen = disk.frozen()
        disk.apply([(keys[3], None), (keys[4], b"new"), (keys[5] + b"+", b"added")])
        assert list(frozen.keys(keys[2], keys[1400])) == keys[2:1400]
        assert (frozen.get(keys[3]), frozen.get(keys[4])) == (b"old", b"old")
        assert list(disk.keys(keys[2], keys[6])) == [keys[2], keys[4], keys[5], keys[5] + b"+"]


def test_a_folder_in_use_is_refused_by_name(tmp_path):
    with closing(open_database(tmp_path)), pytest.raises(DiskError, match="in use by another process"):
        open_database(tmp_path)

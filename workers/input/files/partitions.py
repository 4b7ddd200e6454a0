"""Which partition each row goes to in `run`, and in a join topic, where a row meets its late label.

Stored state depends on this hash: keyed models and waiting rows are kept by partition.
"""

from collections.abc import Iterator
from zlib import crc32

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sketchwood.schemas.batch import Batch
from sketchwood.workers.input.records.values import to_text


def partitions_of(batch: Batch, count: int, key: str | None = None) -> NDArray[np.int64]:
    """By the CRC-32 of the key's text. Rows with no key go in turn."""
    turns = batch.offsets
    if key is not None and count > 1:
        keys = to_text(batch.columns[key]).dictionary_encode()
        hashes = pa.array(map(crc32, keys.dictionary.cast(pa.binary()).to_pylist()), pa.int64())
        turns = hashes.take(keys.indices).fill_null(pa.array(turns)).to_numpy()
    return turns % count


def split_by_partition(batch: Batch, count: int, key: str | None = None) -> Iterator[tuple[int, Batch]]:
    """Every partition with its rows, which may be none."""
    partitions = partitions_of(batch, count, key)
    for partition in range(count):
        yield partition, batch if count == 1 else batch.take(np.flatnonzero(partitions == partition))

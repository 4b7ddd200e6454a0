"""For kinds that need all of a key's rows in one partition and in time order: notices when they are not."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sketchwood.algorithms.core.kernels import kernel
from sketchwood.algorithms.online.keys import NO_SLOT, KeySlots, grown
from sketchwood.algorithms.online.rows import Integers
from sketchwood.schemas.batch import Batch
from sketchwood.schemas.model import Model

LONGEST_KEY = 256  # bytes
COMPARED_KEYS = 8_192  # the lowest hashes, so that every partition samples the same keys
_COUNTS = ("out_of_order", "without_key", "over_limit")
_NEVER = np.iinfo(np.int64).min


@kernel
def _follow_times(latest: Integers, slots: Integers, times: Integers, backwards: NDArray[np.bool_]) -> None:
    for row in range(len(slots)):
        if slots[row] != NO_SLOT:
            backwards[row] = times[row] < latest[slots[row]]
            latest[slots[row]] = times[row]


class Keying:
    """One partition's keys. With no `key` field, all rows share one."""

    def __init__(self, field: str | None, keys: KeySlots, state: Mapping[str, Any] | None = None) -> None:
        self._field, self._keys = field, keys
        self._latest: Integers = state["latest"] if state else np.empty(0, np.int64)
        self._counts: dict[str, int] = state["counts"] if state else dict.fromkeys(_COUNTS, 0)

    def follow(self, batch: Batch) -> tuple[Integers, dict[str, pa.Array]]:
        """Each row's key slot, and the `key` and `out_of_order` columns of the decisions."""
        columns = {} if self._field is None else {"key": batch.columns[self._field]}
        if columns:
            slots = self._slots(columns["key"])
        else:
            slots = self._keys.admit([None] if len(batch) else []).repeat(len(batch))
        self._latest = grown(self._latest, len(self._keys), _NEVER)
        backwards = np.zeros(len(batch), np.bool_)
        _follow_times(self._latest, slots, batch.times.copy(), backwards)
        self._counts["out_of_order"] += int(np.count_nonzero(backwards))
        return slots, columns | {"out_of_order": pa.array(backwards)}

    def state(self) -> dict[str, Any]:
        return {"latest": self._latest[: len(self._keys)], "counts": self._counts}

    def snapshot(self) -> dict[str, Any]:
        hashes = np.sort(self._keys.hashes)[:COMPARED_KEYS]
        return {"keys": len(self._keys), "hashes": hashes, "counts": self._counts}

    def _slots(self, column: pa.Array) -> Integers:
        if pa.types.is_string(column.type):
            column = pc.if_else(pc.greater(pc.binary_length(column), LONGEST_KEY), None, column)
        encoded = column.dictionary_encode()
        known = np.append(self._keys.admit(encoded.dictionary.to_pylist()), NO_SLOT)
        slots: Integers = known[encoded.indices.fill_null(-1).to_numpy()]
        self._counts["without_key"] += column.null_count
        self._counts["over_limit"] += int(np.count_nonzero(slots == NO_SLOT)) - column.null_count
        return slots


def compare_partitions(snapshots: list[Mapping[str, Any]]) -> dict[str, Any]:
    """What is known of the keying, from each partition's `Keying.snapshot`."""
    hashes = np.concatenate([np.empty(0, np.int64), *(snapshot["hashes"] for snapshot in snapshots)])
    split = int(np.count_nonzero(np.unique_counts(hashes).counts > 1))
    counts = {name: sum(snapshot["counts"][name] for snapshot in snapshots) for name in _COUNTS}
    keys = sum(snapshot["keys"] for snapshot in snapshots)
    return {
        "ok": not split and not any(counts.values()),
        "keys": keys,
        "keys_compared": len(hashes),
        "split_keys": split,
        **counts,
    }


def keying_warnings(keying: Mapping[str, Any], model: Model) -> list[str]:
    key = model.key
    some = "" if keying["keys_compared"] == keying["keys"] else "at least "
    split = (
        "rows arrive in more than one partition, and each decides alone. Use one partition, or set `key`."
        if key is None
        else f'{some}{keying["split_keys"]:,} values of "{key}" arrive in more than one partition, and each '
        f'decides alone. Use "{key}" as the records\' Kafka key (--key {key}).'
    )
    texts = {
        "split_keys": split,
        "out_of_order": f"time ran backwards at {keying['out_of_order']:,} rows, which were taken as they "
        "came. Produce each key's rows in time order.",
        "without_key": f'{keying["without_key"]:,} rows were left out, because "{key}" is missing or longer '
        f"than {LONGEST_KEY} bytes.",
        "over_limit": f"{keying['over_limit']:,} rows were left out, because their partition already had "
        "`max_keys` keys. Raise it, or add partitions.",
    }
    return [f"THESE RESULTS ARE UNRELIABLE: {text}" for name, text in texts.items() if keying[name]]

"""The history of a partition whose first deltas are its cells of format 1."""

from sketchwood.schemas.snapshots import Delta

_PREFIX = b"format 1"  # a random history has only 8 bytes


def history_of(deltas: int) -> bytes:
    return _PREFIX + deltas.to_bytes(4)


def is_carried_over(delta: Delta) -> bool:
    """Its rows were counted long ago, so none of them is late."""
    return delta.number <= int.from_bytes(delta.history[len(_PREFIX) :])

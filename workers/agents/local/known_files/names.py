"""What the paths of two files say about rows that they have in common."""

import re
from pathlib import Path

_COMPRESSED = re.compile(r"\.(gz|gzip|zst|zstd|lz4)$", re.IGNORECASE)
_COPY = re.compile(r"(?<![a-z])(copy|backup|bak|old|orig)(?![a-z])|~$|\(\d+\)", re.IGNORECASE)


def partition_of(path: str) -> tuple[str, ...]:
    """Folders such as shop=north. They are part of each row, so other such folders hold other rows."""
    return tuple(folder for folder in Path(path).parent.parts if "=" in folder)


def uncompressed(name: str) -> str:
    return _COMPRESSED.sub("", name)


def are_copies(first: str, second: str, *, equal: bool, timed: bool) -> bool | None:
    """For two files of one command, of which one begins with all of the other. None if it cannot be told.

    Rows that agree in their event times too are hardly ever other events, unless the files are small reports.
    """
    one, other = Path(uncompressed(first)), Path(uncompressed(second))
    if one == other:
        return True
    alike = one.parent == other.parent and (_named_after(one, other) or _named_after(other, one))
    only_in_one = set(one.parts) ^ set(other.parts)
    if (alike or one.name == other.name) and any(map(_COPY.search, only_in_one)):
        return True
    if timed:
        return True if alike or not equal else None
    return False if equal and not alike else None


def _named_after(path: Path, original: Path) -> bool:
    stem = original.name.partition(".")[0]
    return re.search(rf"(?<![^\W_]){re.escape(stem)}(?![^\W_])", path.name) is not None

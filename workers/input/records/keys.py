"""Keys that are one binary value, as Java's serializers write them."""

import re
from collections.abc import Sequence
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sketchwood.algorithms.core.columns import Ints
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.stream import KeyFormat
from sketchwood.workers.input.records.map_all import map_all
from sketchwood.workers.input.records.raw import Mixed, Rare, Raw
from sketchwood.workers.input.records.rows import Unreadable
from sketchwood.workers.input.records.values import to_text

_NUMBERS: dict[str, np.dtype[np.generic]] = {
    "long": np.dtype(">i8"),
    "int": np.dtype(">i4"),
    "double": np.dtype(">f8"),
}
_LIKELY = {4: '"int"', 8: '"long" or "double"', 16: '"uuid"'}  # by length
_CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f]"


def read_keys(keys: Sequence[bytes], key_format: KeyFormat | None) -> Raw:
    """An empty key is missing."""
    lengths = np.fromiter(map(len, keys), np.int64, len(keys))
    if key_format is None:
        return _as_text(keys, lengths)
    if key_format == "uuid":
        return Rare(map_all(_uuid, keys, lambda row, _: _misfit(keys[row], key_format)))
    kind = _NUMBERS[key_format]
    good, bad = (
        np.flatnonzero(lengths == kind.itemsize),
        np.flatnonzero(~np.isin(lengths, (0, kind.itemsize))),
    )
    numbers = np.frombuffer(b"".join(map(keys.__getitem__, good.tolist())), kind).astype(f"={kind.kind}8")
    misfits = Rare(_misfit(keys[row], key_format) for row in bad.tolist())
    return Mixed.of([pa.array(numbers), misfits], [good, bad], len(keys))


def write_keys(values: pa.Array, key_format: KeyFormat | None) -> list[bytes | None]:
    """Java writes a UUID as text."""
    if key_format not in _NUMBERS:
        texts: list[bytes | None] = to_text(values).cast(pa.binary()).to_pylist()
        return texts
    kind = _NUMBERS[key_format]
    try:
        numbers = values.cast(pa.from_numpy_dtype(kind.newbyteorder("="))).fill_null(0).to_numpy()
    except pa.ArrowInvalid as error:
        raise SketchwoodError(f'a key does not fit key_format = "{key_format}": {error}') from None
    keys = pa.array(numbers.astype(kind).view(f"V{kind.itemsize}").tolist(), pa.binary())
    packed: list[bytes | None] = pc.if_else(values.is_valid(), keys, None).to_pylist()
    return packed


def binary_advice(key: bytes) -> str:
    likely = _LIKELY.get(len(key))
    return f". If Java's serializers wrote it, set key_format = {likely}" if likely else ""


def _as_text(keys: Sequence[bytes], lengths: Ints) -> Raw:
    """A small number is valid UTF-8 too, so the control codes in it must give it away."""
    column = pa.array(keys, pa.binary())
    is_binary = np.isin(lengths, list(_LIKELY))
    if is_binary.any():
        doubtful = pc.match_substring_regex(column, rf"{_CONTROL}|[\x80-\xff]").to_numpy(zero_copy_only=False)
        rows = np.flatnonzero(is_binary & doubtful)
        is_binary[:] = False
        is_binary[rows] = [_is_binary(keys[row]) for row in rows.tolist()]
    if not is_binary.any():
        return column
    texts, binary = np.flatnonzero(~is_binary), np.flatnonzero(is_binary)
    misfits = Rare(
        Unreadable(f"0x{keys[row].hex()} is not text{binary_advice(keys[row])}") for row in binary.tolist()
    )
    return Mixed.of([column.take(texts), misfits], [texts, binary], len(keys))


def _is_binary(key: bytes) -> bool:
    try:
        return bool(re.search(_CONTROL, key.decode()))
    except UnicodeError:
        return True


def _uuid(key: bytes) -> UUID | None:
    return None if not key else UUID(bytes=key) if len(key) == 16 else UUID(key.decode())


def _misfit(key: bytes, key_format: KeyFormat) -> Unreadable:
    return Unreadable(f'a key of {len(key)} bytes is not what key_format = "{key_format}" reads')

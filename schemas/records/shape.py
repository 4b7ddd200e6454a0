"""Picks values out of nested objects by path, with msgspec doing the walking."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import reduce
from operator import iadd
from typing import Any

import msgspec

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.records.rows import Problems

UNUSABLE_IN_KEY = r'[\\"\x00-\x1f]'  # msgspec cannot look such keys up


class Shape:
    """A struct type that holds the given paths and skips all else.

    "user.id" is the key "id" inside "user", or else a key with that very name.
    """

    def __init__(self, paths: Iterable[str]) -> None:
        self._leaves = list(dict.fromkeys(paths))
        for path in self._leaves:
            if re.search(UNUSABLE_IN_KEY, path):
                raise SketchwoodError(
                    f"the key {path!r} cannot be read: it has a quote, backslash or control code."
                )
        below: dict[str, list[str]] = {}
        for head, dot, rest in (path.partition(".") for path in self._leaves):
            if dot and head not in self._leaves:
                below.setdefault(head, []).append(rest)
        self._branches = {head: Shape(rests) for head, rests in below.items()}
        types = [Any] * len(self._leaves) + [branch.struct | None for branch in self._branches.values()]
        keys = {f"f{index}": key for index, key in enumerate([*self._leaves, *self._branches])}
        fields = [(name, kind, None) for name, kind in zip(keys, types, strict=True)]
        # Parsed values hold no cycles, and tracking them would cost more than parsing them.
        self.struct: Any = msgspec.defstruct("Record", fields, rename=keys, gc=False)
        self.blank = self.struct()

    def from_objects(self, objects: list[Any], problems: Problems) -> list[Any]:
        """Structs for records that another library parsed into dicts."""
        with suppress(msgspec.ValidationError):
            return msgspec.convert(objects, list[self.struct])  # type: ignore[name-defined]
        structs = []
        for position, record in enumerate(objects):
            try:
                structs.append(msgspec.convert(record, self.struct))
            except msgspec.ValidationError as error:
                problems.setdefault(position, f"not the expected record: {error}")
                structs.append(self.blank)
        return structs

    def columns(self, structs: list[Any], rejected: Collection[int] = ()) -> dict[str, list[Any]]:
        """A rejected row gets another's values. They go unused, and nulls would slow every column."""
        stand_in = next((struct for struct in structs if struct is not self.blank), self.blank)
        for position in rejected:
            structs[position] = stand_in
        flat: list[Any] = reduce(iadd, map(msgspec.structs.astuple, structs), [])
        width = len(self._leaves) + len(self._branches)
        columns = {path: flat[index::width] for index, path in enumerate(self._leaves)}
        for index, (head, branch) in enumerate(self._branches.items(), len(self._leaves)):
            inner = [branch.blank if struct is None else struct for struct in flat[index::width]]
            for rest, nested in branch.columns(inner).items():
                path = f"{head}.{rest}"
                columns[path] = _either(columns[path], nested)
        return columns


def _either(first: list[Any], second: list[Any]) -> list[Any]:
    if first.count(None) == len(first):
        return second
    return [other if one is None else one for one, other in zip(first, second, strict=True)]


def leaf_paths(objects: Iterable[object], depth: int = 8) -> list[str]:
    """The paths of the single values in a sample of parsed records, in the order first seen."""
    by_key: dict[str, list[object]] = {}
    for record in objects:
        if isinstance(record, dict):
            for key, value in record.items():
                by_key.setdefault(key, []).append(value)
    paths = []
    for key, values in by_key.items():
        if not isinstance(key, str) or re.search(UNUSABLE_IN_KEY, key):
            continue
        if not any(isinstance(value, dict | list) for value in values):
            paths.append(key)
        elif depth:
            paths += [f"{key}.{path}" for path in leaf_paths(values, depth - 1)]
    return paths

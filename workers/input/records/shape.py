"""Picks values out of nested objects by path, with msgspec doing the walking."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any

import msgspec
import numpy as np

from sketchwood.algorithms.core.columns import Ints
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.input.records.map_all import map_all
from sketchwood.workers.input.records.packed import Step, columns_of, encode, header_size, pack
from sketchwood.workers.input.records.raw import Raw
from sketchwood.workers.input.records.rows import Problems

_VALUES_A_PART = 4000  # parsed values that are packed while still in the CPU's cache
UNUSABLE_IN_KEY = r'[\\"\x00-\x1f\ud800-\udfff]'  # msgspec cannot look such keys up
_NO_OBJECT = tuple[()] | None  # PHP and Lua write an empty object as []
_STRAYS = 0.01  # of a key's values may be no object, and its members are still offered as fields


class Shape:
    """A struct type that holds the given paths and skips all else.

    "user.id" is the key "id" inside "user", or else a key with that very name. Values have the type `leaf`.
    """

    def __init__(self, paths: Iterable[str], leaf: Any = Any) -> None:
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
        self._branches = {head: Shape(rests, leaf) for head, rests in below.items()}
        types = [leaf] * len(self._leaves) + [each.struct | _NO_OBJECT for each in self._branches.values()]
        keys = {f"f{index}": key for index, key in enumerate([*self._leaves, *self._branches])}
        fields = [(name, kind, None) for name, kind in zip(keys, types, strict=True)]
        # Parsed values hold no cycles, and tracking them would cost more than parsing them.
        self.struct: Any = msgspec.defstruct("Record", fields, rename=keys, gc=False)
        self.blank = self.struct()

    def read(
        self, parse: Callable[[Any], Any], records: Sequence[Any], recover: Callable[[int, Exception], Any]
    ) -> dict[str, Raw]:
        """A column for each path. `parse` gives a record's struct or, where that raises, `recover` does."""
        size, parts = _VALUES_A_PART // (len(self._leaves) + 4) + 16, []
        for start in range(0, len(records), size):
            structs = map_all(parse, records[start : start + size], recover, first=start)
            parts.append(pack(list(map(msgspec.structs.astuple, structs))))
        return dict(zip(self._leaves, columns_of(b"".join(parts), len(records), self._steps), strict=True))

    def read_objects(self, objects: Sequence[Any], problems: Problems) -> dict[str, Raw]:
        """For records that another library parsed into dicts."""

        def reject(position: int, error: Exception) -> Any:
            problems.setdefault(position, f"not the expected record: {error}")
            return self.blank

        return self.read(partial(msgspec.convert, type=self.struct), objects, reject)

    @cached_property
    def _steps(self) -> Ints:
        """Through a packed record, whose top is a tuple. A nested struct is packed with its keys."""
        steps = self._steps_within({path: column for column, path in enumerate(self._leaves)}, "")
        if steps:
            steps[0] = steps[0]._replace(skip=header_size(len(self._leaves) + len(self._branches)))
        return np.array(steps, np.int64).reshape(-1, len(Step._fields))

    def _steps_within(self, columns: dict[str, int], prefix: str) -> list[Step]:
        def skip(key: str) -> int:
            return len(encode(key)) if prefix else 0

        steps = [Step(skip(path), columns[prefix + path]) for path in self._leaves]
        for head, branch in self._branches.items():
            inner = branch._steps_within(columns, f"{prefix}{head}.")
            steps += [Step(skip(head), 0, len(inner)), *inner]
        return steps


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
        if {dict, list}.isdisjoint(map(type, values)):
            paths.append(key)
        elif depth and sum(map(_is_stray, values)) <= _STRAYS * len(values):
            paths += [f"{key}.{path}" for path in leaf_paths(values, depth - 1)]
    return paths


def _is_stray(value: object) -> bool:
    """A record with such a value is rejected once a path leads into it."""
    return not (value is None or value == [] or isinstance(value, dict))

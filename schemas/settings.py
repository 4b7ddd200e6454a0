"""What the tables of the pipeline file have in common."""

from typing import Literal, NamedTuple

import msgspec

FieldType = Literal["text", "number", "integer", "boolean"]
RecordFormat = Literal["json", "msgpack", "avro", "protobuf"]
ANY_TYPE: tuple[FieldType, ...] = ("text", "number", "integer", "boolean")
NUMERIC: tuple[FieldType, ...] = ("number", "integer")
NOT_KEYS = ("name", "parameters", "expressions")  # of streams and models: filled in as the file is read
LONGEST_TEXT = 65_536  # bytes. Values end up in the keys of stored cells.


class Settings(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A table of the file. Defaults stay out of its hash, so that a new option keeps stored state."""

    def __post_init__(self) -> None:
        # msgspec omits a default by identity, and writing one out must not change the definition's hash.
        for field in msgspec.structs.fields(self):
            if getattr(self, field.name) == field.default:
                msgspec.structs.force_setattr(self, field.name, field.default)

    def written(self, *left_out: str) -> dict[str, object]:
        """The keys that differ from their defaults, as plain data."""
        table = msgspec.to_builtins(self, enc_hook=int)
        return {key: value for key, value in table.items() if key not in left_out}


class FieldUse(NamedTuple):
    """A setting that names a field of the stream, and the types that it can work with."""

    setting: str
    field: str
    types: tuple[FieldType, ...] = ANY_TYPE

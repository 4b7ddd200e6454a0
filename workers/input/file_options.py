"""What a user may state about a file. Kept apart from the readers, which are slow to import."""

from dataclasses import dataclass
from typing import Literal

from sketchwood.schemas.errors import SketchwoodError

FileFormat = Literal["csv", "jsonl", "parquet"]


@dataclass(frozen=True)
class FileOptions:
    format: FileFormat | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    absent: tuple[str, ...] = ()  # fields that the file is known to lack

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n\0'):
            raise SketchwoodError(f"--separator: {self.separator!r} is not one plain character, or `tab`.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise SketchwoodError(
                f'--encoding: no encoding "{self.encoding}". Try cp1252 or utf-16.'
            ) from None

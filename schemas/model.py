"""A `[models.NAME]` table."""

from collections.abc import Iterator
from typing import Any, Literal

from sketchwood.schemas.settings import FieldUse, Settings


class Model(Settings, frozen=True, kw_only=True):
    name: str
    stream: str
    kind: Literal["cvfdt", "vfdt", "linear", "kmeans", "pca", "ski_rental", "portfolio"]
    features: tuple[str, ...] = ()
    label: str | None = None
    key: str | None = None
    id: str | None = None
    output: str | None = None
    parameters: dict[str, Any] = {}  # noqa: RUF012 - msgspec copies it. The table's other keys.

    def uses(self) -> Iterator[FieldUse]:
        yield from (FieldUse("features", field) for field in self.features)
        for setting, field in (("label", self.label), ("key", self.key), ("id", self.id)):
            if field is not None:
                yield FieldUse(setting, field)

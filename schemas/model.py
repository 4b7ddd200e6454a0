"""A `[models.NAME]` table."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec

from sketchwood.schemas.duration import Duration
from sketchwood.schemas.model_kinds import KINDS
from sketchwood.schemas.settings import NOT_KEYS, NUMERIC, FieldUse, Settings


class LateLabels(Settings, frozen=True, kw_only=True):
    """The `labels` key: the stream that has the model's `label`, and how long either waits for the other."""

    stream: str
    id: str | None = None  # the id field in that stream, if it differs from the model's `id`
    wait: Duration = Duration.parse("1h")
    # Limits nothing. It is part of the name of state that was stored with it.
    max_waiting: Annotated[int, msgspec.Meta(ge=1)] = 1_000_000
    default: str | bool | int | float | None = None  # the label of a row that gets none
    learn: Literal["in_order", "on_label"] = "in_order"


class Model(Settings, frozen=True, kw_only=True):
    name: str
    stream: str
    kind: Literal[*KINDS]  # type: ignore[valid-type]
    where: str | None = None
    features: tuple[str, ...] = ()
    label: str | None = None
    target: str | None = None
    weight: str | None = None
    threshold: Annotated[float, msgspec.Meta(gt=0, lt=1)] | None = None
    positive: str | bool | int | float | None = None  # the class that `threshold` is for
    learners: Annotated[int, msgspec.Meta(ge=1, le=1024)] | None = None  # by default, one for each partition
    start_from: str | None = None
    serve: str | None = None
    key: str | None = None
    id: str | None = None
    output: str | None = None
    labels: LateLabels | None = None
    parameters: dict[str, Any] = {}  # noqa: RUF012 - msgspec copies it. The table's other keys.

    def __post_init__(self) -> None:
        if self.labels and not KINDS[self.kind].has_label:
            raise ValueError(f"a {self.kind} model learns from no labels. Take `labels` out")
        if self.labels and not (self.id and self.outcome):
            raise ValueError("`labels` needs `label`, and `id`: the field that joins a label to its row")
        super().__post_init__()

    @property
    def outcome(self) -> str | None:
        """The field that it predicts."""
        return self.label or self.target

    @property
    def meaning(self) -> dict[str, object]:
        """The settings that name its state."""
        return self.written("output", "threshold", "positive", "serve")

    def uses(self) -> Iterator[FieldUse]:
        yield from (FieldUse("features", field) for field in self.features)
        for setting, field in (("label", self.label), ("key", self.key), ("id", self.id)):
            if field is not None:
                yield FieldUse(setting, field)
        for setting, field in (("target", self.target), ("weight", self.weight)):
            if field is not None:
                yield FieldUse(setting, field, NUMERIC)


MODEL_KEYS = tuple(key for key in Model.__struct_fields__ if key not in NOT_KEYS)

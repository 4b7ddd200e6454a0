"""A global model in a file, with all that is needed to read rows for it. It holds no raw rows."""

import os
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self
from zlib import crc32

import msgspec

from sketchwood.algorithms.core.errors import FormatError
from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.model import Model
from sketchwood.schemas.stored import StoredFormat
from sketchwood.workers.models import kind_of
from sketchwood.workers.models.kind import Kind

_FORMAT = StoredFormat[tuple[int, bytes]]("model file", 1, tuple[int, bytes])  # a checksum, and the rest
_BEGINNING = _FORMAT.encode((0, b""))[:12]
_KEPT = ("name", "stream", "kind", "features", "label", "target", "threshold", "positive", "parameters")


@dataclass(frozen=True)
class SavedModel:
    definition: ModelDefinition  # of what predicting needs alone
    version: int
    model: bytes

    @classmethod
    def of(cls, definition: ModelDefinition, version: int, model: bytes) -> Self:
        settings = Model(**{key: getattr(definition.model, key) for key in _KEPT})
        stream = definition.stream.narrowed(use.field for use in settings.uses())
        return cls(ModelDefinition(stream, settings, definition.pipeline), version, model)

    @cached_property
    def kind(self) -> Kind:
        return kind_of(self.definition)

    def to_bytes(self) -> bytes:
        content = msgspec.msgpack.encode(self, enc_hook=str)
        return _FORMAT.encode((crc32(content), content))

    def write(self, path: Path) -> None:
        """Whoever reads the file meanwhile finds the old model or the new one."""
        unfinished = path.parent / f".{path.name}.{os.getpid()}"
        try:
            unfinished.write_bytes(self.to_bytes())
            try:
                unfinished.replace(path)
            finally:
                unfinished.unlink(missing_ok=True)
        except OSError as error:
            raise SketchwoodError(f"{path}: {error.strerror}") from error


@lru_cache(maxsize=16)
def saved_model(data: bytes) -> SavedModel:
    """The learners of a process share one copy."""
    checksum, content = _FORMAT.decode(data)
    if crc32(content) != checksum:
        raise FormatError("a stored model file is damaged: its checksum is wrong")
    return msgspec.msgpack.decode(content, type=SavedModel, dec_hook=lambda kind, text: kind.parse(text))


def is_saved(data: bytes) -> bool:
    """Whether it is a model file, and not a bare global model."""
    return data.startswith(_BEGINNING)


def read_saved(path: Path) -> SavedModel:
    try:
        with path.open("rb") as file:
            if file.read(len(_BEGINNING)) != _BEGINNING:
                raise SketchwoodError("this is not a file that `sketchwood model --save` wrote.")
            return saved_model(_BEGINNING + file.read())
    except OSError as error:
        raise SketchwoodError(f"{path}: {error.strerror}") from error
    except (SketchwoodError, FormatError) as error:
        raise SketchwoodError(f"{path}: {error}") from error


def read_fitting(path: Path, definition: ModelDefinition) -> SavedModel:
    """A file that can stand in for this model. It takes the model's `threshold`, if that has one."""
    saved, model = read_saved(path), definition.model
    if problem := _mismatch(saved.definition, definition):
        raise SketchwoodError(f"{path} {problem}")
    if model.threshold is None:
        return saved
    settings = msgspec.structs.replace(
        saved.definition.model, threshold=model.threshold, positive=model.positive
    )
    return replace(saved, definition=replace(saved.definition, model=settings))


@lru_cache(maxsize=256)
def saved_for(definition: ModelDefinition, key: str) -> SavedModel | None:
    """The file that `start_from` or `serve` names. A process reads it once."""
    if (name := getattr(definition.model, key)) is None:
        return None
    try:
        return read_fitting(Path(definition.folder, name), definition)
    except SketchwoodError as error:
        raise SketchwoodError(f"{definition}.{key}: {error}") from error


def check_model(definition: ModelDefinition) -> None:
    """Refuses wrong settings, and files that it could not use."""
    kind_of(definition)
    saved_for(definition, "start_from")
    if (pinned := saved_for(definition, "serve")) and type(pinned.kind).predict is Kind.predict:
        raise SketchwoodError(f"{definition}.serve: a {definition.model.kind} model does not score rows.")


def _mismatch(saved: ModelDefinition, wanted: ModelDefinition) -> str | None:
    theirs, ours = saved.model, wanted.model
    if (theirs.label, theirs.target) != (ours.label, ours.target) or (
        not (ours.label or ours.target) and theirs.kind != ours.kind
    ):
        return f"is {_purpose(theirs)}, and this is {_purpose(ours)}."
    if lacking := [feature for feature in theirs.features if feature not in ours.features]:
        return f"needs features that this model lacks: {', '.join(lacking)}. Add them to `features`."
    their_space, our_space = ((model.features, model.parameters.get("scale", {})) for model in (theirs, ours))
    if not (ours.label or ours.target) and their_space != our_space:
        return "measures in another space. Give the same `features`, in the same order, and the same `scale`."
    for use in theirs.uses():
        then, now = saved.stream.fields[use.field], wanted.stream.fields[use.field]
        if then != now:
            return f'was trained with "{use.field}" as {then}, and here it is {now}.'
    return None


def _purpose(model: Model) -> str:
    if model.label:
        return f'a classifier of "{model.label}"'
    return f'a regressor of "{model.target}"' if model.target else f"a {model.kind} model"

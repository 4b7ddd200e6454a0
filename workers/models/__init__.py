"""A folder for each kind of model in `schemas.model_kinds`, and the modules that the kinds share."""

from importlib import import_module
from typing import TYPE_CHECKING

from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.model_kinds import kind_entry

if TYPE_CHECKING:  # it loads Arrow, which a view does not need
    from sketchwood.workers.models.kind import Kind


def kind_class(name: str, has_target: bool = False) -> "type[Kind]":
    entry = kind_entry(name, has_target)
    module = import_module(f"{__name__}.{entry.folder}.model")
    kind: type[Kind] = getattr(module, entry.class_name)
    return kind


def kind_of(definition: ModelDefinition) -> "Kind":
    return kind_class(definition.model.kind, definition.model.target is not None)(definition)

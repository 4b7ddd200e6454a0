"""Passes a model table's extra keys to the algorithm."""

import inspect
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import msgspec

from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.errors import SketchwoodError, unknown
from sketchwood.schemas.model import MODEL_KEYS

T = TypeVar("T")


def build(
    algorithm: Callable[..., T],
    definition: ModelDefinition,
    *,
    read_elsewhere: Collection[str] = (),
    **fixed: Any,
) -> T:
    """Call `algorithm` with the table's parameters, checked against its signature, and with `fixed`."""
    accepted = {
        name: parameter
        for name, parameter in inspect.signature(algorithm, eval_str=True).parameters.items()
        if name not in fixed
    }
    arguments = {}
    for name, value in definition.model.parameters.items():
        if name in read_elsewhere:
            continue
        if name not in accepted:
            known = [*accepted, *read_elsewhere, *MODEL_KEYS]
            raise SketchwoodError(f"{definition}: {unknown('key', name, known)}")
        try:
            arguments[name] = msgspec.convert(value, accepted[name].annotation)
        except msgspec.ValidationError as error:
            raise SketchwoodError(f"{definition}.{name}: {error}") from error
    for name, parameter in accepted.items():
        if parameter.default is parameter.empty and name not in arguments:
            raise SketchwoodError(f"{definition}: missing key `{name}`")
    try:
        return algorithm(**arguments, **fixed)
    except (ValueError, TypeError) as error:
        raise SketchwoodError(f"{definition}: {error}") from error

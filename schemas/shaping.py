"""Gives a stream its checked expressions, and its derived fields their types."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.expressions import InputType, compile_expression, names_in
from sketchwood.schemas.stream import Stream, condition_column


def with_derived(stream: Stream, place: str) -> Stream:
    """In its own expression, the name of a field that is also declared means the declared value."""
    names = {*_visible(stream), *stream.derive}
    needs = {}
    for name, text in stream.derive.items():
        with _errors_at(f"{place}.derive.{name}"):
            reads = names_in(text, names)
            if name == stream.time_column:
                raise ValueError(f'"{name}" is the event time, which cannot be derived. Choose another name.')
            if name in stream.fields and name not in reads:
                raise ValueError(f'"{name}" is in `fields` too, and this does not read it. Rename one.')
        needs[name] = [read for read in reads if read in stream.derive and not read == name in stream.fields]
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        circle = " needs ".join(reversed(error.args[1]))
        raise SketchwoodError(f"{place}.derive: {circle}. No field can be derived from itself.") from None
    for name in order:
        with _errors_at(f"{place}.derive.{name}"):
            expression = compile_expression(stream.derive[name], _visible(stream), is_condition=False)
        fields, expressions = (
            {**stream.fields, name: expression.type},
            {**stream.expressions, name: expression},
        )
        stream = replace(stream, fields=fields, expressions=expressions)
    return stream


def with_condition(stream: Stream, where: str | None, place: str) -> Stream:
    """For the `where` of the stream, or of one of its rollups or models."""
    if where is None:
        return stream
    with _errors_at(f"{place}.where"):
        expression = compile_expression(where, _visible(stream), is_condition=True)
    return replace(stream, expressions={**stream.expressions, condition_column(where): expression})


def _visible(stream: Stream) -> Mapping[str, InputType]:
    time: dict[str, InputType] = {stream.time_column: "time"}
    return {**stream.fields, **time} if stream.time else {**time, **stream.fields}


@contextmanager
def _errors_at(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise SketchwoodError(f"{place}: {error}") from None
    except RecursionError:
        raise SketchwoodError(f"{place}: this is nested too deeply. Split it into derived fields.") from None

"""A rollup in the making, whose expressions have no names yet."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple, TypeVar

from sqlglot import exp

from sketchwood.schemas.buckets import Grid
from sketchwood.schemas.duration import DAY, SECOND, Period
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.expressions import compile_expression
from sketchwood.schemas.rollup import Rollup
from sketchwood.schemas.summary_kinds import SUMMARY_KINDS
from sketchwood.workers.advice.queries import has_parameters
from sketchwood.workers.advice.terms import KnownTerms, tree_of
from sketchwood.workers.rollups.summaries import BY_SETTING
from sketchwood.workers.sql.needs import Need

T = TypeVar("T")
_TOP = ("frequent", "weighted", "turnstile")
_KEY_SAMPLES = ("per", "first_last")  # which answer all that `distinct` does
_COMMON_STEPS = tuple(map(Period.parse, ("1q", "1mo", "1d", "1h", "30m", "15m", "5m", "1m")))
_YEARS = 50 * 365 * DAY, 60 * 365 * DAY  # over which buckets in two zones are compared


class Kept(NamedTuple):
    """A summary. `weight` is one of the terms that a keyed setting lists under this one."""

    setting: str
    term: str
    weight: str | None = None


@dataclass(frozen=True)
class Outline:
    by: tuple[str, ...] = ()
    kept: tuple[Kept, ...] = ()
    every: Period | None = None
    time_zone: str | None = None
    where: tuple[str, ...] = ()
    # The conditions that all its queries have, each with the terms that only it needs in `by`.
    filters: Mapping[str, frozenset[str]] = field(default_factory=dict)

    @property
    def grid(self) -> Grid | None:
        return Rollup(every=self.every, time_zone=self.time_zone).grid

    @property
    def terms(self) -> list[str]:
        return _once([*self.by, *(term for each in self.kept for term in each[1:] if term is not None)])

    def merged(self, other: "Outline") -> "Outline":
        """One that answers the queries of both."""
        every, zone = _common_buckets(self.grid, other.grid)
        filters = {c: terms & other.filters[c] for c, terms in self.filters.items() if c in other.filters}
        by, kept = _once([*self.by, *other.by]), [*self.kept, *other.kept]
        return Outline(tuple(by), _without_implied(kept, by), every, zone, (), filters)

    def narrowed(self, terms: KnownTerms) -> "Outline":
        """With a `where` in place of derived conditions in `by`, if all its queries have them."""
        derived = {c: own for c, own in self.filters.items() if own and not any(map(terms.is_field, own))}
        needless = {term for own in derived.values() for term in own if term in self.by}
        where = tuple(condition for condition, own in derived.items() if own & needless)
        return replace(self, by=tuple(term for term in self.by if term not in needless), where=where)


def outline_of(need: Need, terms: KnownTerms) -> Outline:
    """The cheapest that meets the need. Raises if only a rollup nearly as large as the stream would."""
    spellings = terms.meet(need.derive)

    def spelled(written: Iterable[str]) -> list[str]:
        return [spellings.get(term, term) for term in written]

    by, kept = spelled(need.by), []
    for setting, listed in need.summaries.items():
        for term, weights in zip(spelled(listed), map(spelled, listed.values()), strict=True):
            if setting in _TOP and (term in by or terms.has_few(term)):
                by.append(term)
                kept += [Kept("totals", weight) for weight in weights]
            else:
                kept += [Kept(setting, term, weight) for weight in weights] or [Kept(setting, term)]
    lookups = [term for term in by if _is_lookup(term, need, terms)]
    if len(lookups) == 1 and not kept:  # a count of the rows with one value, which only a sketch has for all
        by.remove(lookups[0])
        kept.append(Kept("frequent", *terms.fields_in(lookups[0])))
    by = _once(plain for term in by for plain in _plainer(term, terms))
    filters = {
        test: frozenset(spelled(own)) for test, own in need.filters.items() if not has_parameters(test)
    }
    outline = Outline(tuple(by), _without_implied(kept, by), need.every, need.time_zone, (), filters)
    for term in outline.terms:
        _check_derivable(term, terms)
    for term in outline.by:
        if terms.has_many(term):
            raise SketchwoodError(_too_many_values(term, terms))
    return outline


def _is_lookup(term: str, need: Need, terms: KnownTerms) -> bool:
    """As `WHERE url = $url` is."""
    if not has_parameters(term) or need.filters.get(term) != [term]:
        return False
    test = tree_of(term)
    is_equality = isinstance(test, exp.EQ | exp.In) and isinstance(test.this, exp.Column)
    return is_equality and len(fields := terms.fields_in(term)) == 1 and terms.has_many(fields[0])


def _plainer(term: str, terms: KnownTerms) -> list[str]:
    """A field with few values serves every expression of it, so it is better than a derived one."""
    fields = terms.fields_in(term)
    return fields if all(map(terms.has_few, fields)) or has_parameters(term) else [term]


def _check_derivable(term: str, terms: KnownTerms) -> None:
    if not terms.is_field(term):
        if has_parameters(term):
            raise SketchwoodError(f"{term} has a parameter, so it cannot be worked out as rows arrive.")
        try:
            types = {**terms.stream.fields, terms.stream.time_column: "time"}
            compile_expression(term, types, is_condition=False)  # type: ignore[arg-type]
        except ValueError as error:
            raise SketchwoodError(f"{term} would have to be a derived field, but {error}") from error


def _too_many_values(term: str, terms: KnownTerms) -> str:
    if terms.types.get(term) == "number":
        instead = f"Group by a bin of it, such as floor({term} / 10), or ask for its quantiles."
    else:
        instead = (
            "Sketches can count them, or give the top ones by a count or a sum, with ORDER BY and LIMIT."
        )
    if terms.values(term) is not None:
        return f"{term} has too many values to keep a cell for each. {instead}"
    return (
        f"{term} seems to have too many values to keep a cell for each. {instead} "
        "If it has few, `sketchwood check --queries` on a sample will see that, and advise a rollup."
    )


def _without_implied(kept: Iterable[Kept], by: list[str]) -> tuple[Kept, ...]:
    kept = _once(kept)
    implied = {Kept("frequent", term) for term in by}
    for setting, term, weight in kept:
        implied |= {Kept("distinct", term)} if setting in _KEY_SAMPLES else set()
        implied |= {Kept("totals", weight), Kept(setting, term)} if weight else set()
        for lesser, (kind, *_) in BY_SETTING.items():
            if setting in kind.implied_by:
                implied.add(Kept(lesser, term, weight if SUMMARY_KINDS[lesser].keyed else None))
    return tuple(each for each in kept if each not in implied)


@cache
def _common_buckets(one: Grid | None, other: Grid | None) -> tuple[Period | None, str | None]:
    """The coarsest that nest in both."""
    grids = [grid for grid in (one, other) if grid]
    if not grids:
        return None, None
    lengths = [DAY if grid.every.months else grid.every for grid in grids]
    steps = {*(grid.every for grid in grids), Period(math.gcd(*lengths)), *_COMMON_STEPS}
    for every in sorted(steps, reverse=True):
        for zone in _once([None, *(grid.zone for grid in grids)]):
            own = Rollup(every=every, time_zone=zone).grid
            if own and all(own == grid or own.nests_in(grid, *_YEARS) for grid in grids):
                return every, zone
    return Period(math.gcd(*lengths, 60 * SECOND)), None


def _once(items: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(items))

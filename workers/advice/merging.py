"""Joins queries' rollups for as long as that makes the pipeline cheaper."""

from collections.abc import Mapping
from functools import cache
from itertools import combinations
from typing import TypeVar

from sketchwood.workers.advice.outline import Outline
from sketchwood.workers.advice.sampled import SampledTerms

Key = TypeVar("Key")

# A rollup is work for every row, and a cell is work for every query. Each is priced in bytes of state.
_A_ROLLUP = 3  # for each row of the stream
_A_CELL = 50
_MOST_BY = 5  # with more, a stream has many combinations that its sample lacks


def fewest_rollups(outlines: Mapping[Key, Outline], terms: SampledTerms) -> list[tuple[Outline, list[Key]]]:
    """Each rollup, with the keys of the outlines that it stands for."""
    pool = list(outlines.values())
    keys = {at: [key] for at, key in enumerate(outlines)}

    def cost(outline: Outline) -> float:
        cells, size = terms.footprint(outline.narrowed(terms))
        return size + _A_CELL * cells + _A_ROLLUP * terms.rows

    own_cost = cache(lambda at: cost(pool[at]))

    @cache
    def saving(pair: tuple[int, int]) -> float:
        one, other = pair
        both = pool[one].merged(pool[other])
        if len(both.by) > max(_MOST_BY, len(pool[one].by), len(pool[other].by)):
            return 0
        return float(own_cost(one) + own_cost(other) - cost(both))

    while len(keys) > 1 and saving(best := max(combinations(keys, 2), key=saving)) > 0:
        one, other = best
        keys[len(pool)] = keys.pop(one) + keys.pop(other)
        pool.append(pool[one].merged(pool[other]))
    return [(pool[at].narrowed(terms), served) for at, served in keys.items()]

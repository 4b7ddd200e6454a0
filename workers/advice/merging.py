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
_MOST_COMPARED = 24  # outlines that wait for a better partner. Every pair of them is priced


def fewest_rollups(outlines: Mapping[Key, Outline], terms: SampledTerms) -> list[tuple[Outline, list[Key]]]:
    """Each rollup, with the keys of the outlines that it stands for."""

    def cost(outline: Outline) -> float:
        cells, size = terms.footprint(outline.narrowed(terms))
        return size + _A_CELL * cells + _A_ROLLUP * terms.rows

    @cache
    def saving(pair: tuple[int, int]) -> float:
        one, other = (pool[at] for at in pair)
        if len({*one.by, *other.by}) > max(_MOST_BY, len(one.by), len(other.by)):
            return 0
        return float(own_cost(pair[0]) + own_cost(pair[1]) - cost(one.merged(other)))

    def merge_down_to(count: int) -> None:
        while len(keys) > count and saving(best := max(combinations(keys, 2), key=saving)) > 0:
            keys[len(pool)] = keys.pop(best[0]) + keys.pop(best[1])
            pool.append(pool[best[0]].merged(pool[best[1]]))

    pool: list[Outline] = []
    keys: dict[int, list[Key]] = {}  # by position in the pool, of the outlines that are not merged away
    own_cost = cache(lambda at: cost(pool[at]))
    for key in sorted(outlines, key=lambda key: -cost(outlines[key])):
        keys[len(pool)] = [key]
        pool.append(outlines[key])
        merge_down_to(_MOST_COMPARED)
    merge_down_to(1)
    return [(pool[at].narrowed(terms), served) for at, served in keys.items()]

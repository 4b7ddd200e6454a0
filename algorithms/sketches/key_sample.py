"""Estimates, with bounds, from the keys that a Tuple sketch has kept."""

import math
from typing import NamedTuple

import numpy as np

from sketchwood.algorithms.core.columns import Floats, Hashes, Mask
from sketchwood.algorithms.sketches.estimate import UNKNOWN, Estimate
from sketchwood.algorithms.sketches.kll import rank_of
from sketchwood.algorithms.sketches.theta import ALL, ThetaSketch

BUCKETS = 128
FEW_KEYS = 30
_GIANTS = 5
_DEVIATIONS = 3  # more than for counts of keys, because sums are skewed
_UNSEEN_KEYS = 4  # typical keys added to every variance, so that a handful of keys never looks certain


def buckets_of(hashes: Hashes, sums: Floats) -> Floats:
    places = np.where(hashes, hashes.view(np.int64) & (BUCKETS - 1), BUCKETS)  # no key, no bucket
    return np.stack([np.bincount(places, column, BUCKETS)[:BUCKETS] for column in sums.T], 1, dtype=float)


class KeyColumn(NamedTuple):
    """A number for each kept key, NaN where it has none, and if known its sums over all keys by bucket."""

    values: Floats
    buckets: Floats | None = None


class KeySample:
    """Each key is kept with the same chance. Hash 0, which stands for no key, is always kept."""

    def __init__(self, theta: int, hashes: Hashes, sums: Floats, buckets: Floats | None) -> None:
        self.theta, self.hashes, self._sums, self._buckets = theta, hashes, sums, buckets
        self.exact = theta == ALL
        self._chance = theta / ALL
        self._named = hashes != 0

    def below(self, theta: int) -> "KeySample":
        if theta >= self.theta:
            return self
        kept = self.hashes < theta
        return KeySample(theta, self.hashes[kept], self._sums[kept], self.all_buckets())

    def all_buckets(self) -> Floats:
        return buckets_of(self.hashes, self._sums) if self._buckets is None else self._buckets

    def column(self, index: int) -> KeyColumn:
        return KeyColumn(self._sums[:, index], None if self._buckets is None else self._buckets[:, index])

    def count(self, chosen: Mask) -> Estimate:
        unnamed = int(np.count_nonzero(chosen & ~self._named))
        keys = ThetaSketch.holding(self.hashes[chosen & self._named], self.theta, 0).estimate()
        return Estimate(*(count + unnamed for count in keys))

    def total(self, column: KeyColumn, chosen: Mask) -> Estimate:
        values = np.nan_to_num(column.values)
        if self.exact:
            return Estimate.exactly(float(values[chosen].sum()))
        total, slack = self._scaled(values, chosen), self._slack(KeyColumn(values, column.buckets), chosen)
        return _around(total, slack)

    def ratio(self, sums: KeyColumn, counts: KeyColumn, chosen: Mask) -> Estimate:
        above, below = np.nan_to_num(sums.values), counts.values
        if not (count := self._scaled(below, chosen)):
            return Estimate.exactly(None) if self.exact else UNKNOWN
        ratio = self._scaled(above, chosen) / count
        if self.exact:
            return Estimate.exactly(ratio)
        buckets = None
        if sums.buckets is not None and counts.buckets is not None:
            buckets = sums.buckets - ratio * counts.buckets
        slack = self._slack(KeyColumn(above - ratio * below, buckets), chosen) / count
        # The count is an estimate too, and one that is too high would shrink what missed keys can add.
        slack *= 1 + _DEVIATIONS * math.sqrt((1 - self._chance) / np.count_nonzero(below[chosen]))
        return _around(ratio, slack)

    def quantile(self, column: KeyColumn, chosen: Mask, fraction: float) -> Estimate:
        values = np.sort(
            column.values[chosen & ~np.isnan(column.values) & (self._named | self.exact)]
        ).tolist()
        if not values:
            return Estimate.exactly(None) if self.exact else UNKNOWN
        value = values[rank_of(fraction, len(values)) - 1]
        if self.exact:
            return Estimate.exactly(value)
        # The kept keys below the true quantile are about binomial in number. The 2 covers its skew.
        spread = _DEVIATIONS * math.sqrt(len(values) * fraction * (1 - fraction) * (1 - self._chance)) + 2
        first, last = math.floor(fraction * len(values) - spread), math.ceil(fraction * len(values) + spread)
        low = values[first] if first >= 0 else value if fraction == 1 else -math.inf
        high = values[last] if last < len(values) else value if fraction == 0 else math.inf
        return Estimate(value, low, high)

    def _scaled(self, values: Floats, chosen: Mask) -> float:
        return float(values[chosen & self._named].sum() / self._chance + values[chosen & ~self._named].sum())

    def _slack(self, column: KeyColumn, chosen: Mask) -> float:
        """Half the width of the bounds on a scaled sum."""
        values, chance = column.values[self._named], self._chance
        if not len(values):
            return math.inf
        squares = values**2
        seen = squares[chosen[self._named]].sum() + _UNSEEN_KEYS * squares.mean()
        slack = _DEVIATIONS * math.sqrt((1 - chance) * seen) / chance
        if column.buckets is None:
            return slack
        # A few keys can outweigh all the others, and a sample that misses them looks certain. The buckets
        # hold every key: their spread shows such keys, and their sum shows how much the sample is off.
        dropped = column.buckets - buckets_of(self.hashes[self._named], values[:, None])[:, 0]
        # One giant that happens to be kept, and is not chosen, must not explain away those that were missed.
        usual = squares[chosen[self._named]].sum() + np.sort(squares[~chosen[self._named]])[:-_GIANTS].sum()
        excess = max(0.0, float(dropped.var(ddof=1)) * BUCKETS - 1.5 * usual * (1 - chance) / chance)
        off = abs(column.buckets.sum() - values.sum() / chance)
        off += _DEVIATIONS * math.sqrt((1 - chance) * squares.sum()) / chance
        if np.count_nonzero(chosen) < FEW_KEYS:  # too few to show what the other chosen keys are like
            return slack + float(off)
        return slack + min(_DEVIATIONS * math.sqrt(excess / chance), float(off))


def _around(value: float, slack: float) -> Estimate:
    slack = max(slack, 1e-12 * max(1.0, abs(value)))  # keys that all agree prove nothing of the others
    return Estimate(value, value - slack, value + slack)

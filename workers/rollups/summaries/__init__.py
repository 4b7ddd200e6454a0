"""A file for each summary that a rollup can keep."""

from sketchwood.workers.rollups.summaries.frequent import Frequent
from sketchwood.workers.rollups.summaries.hll import Hll
from sketchwood.workers.rollups.summaries.net import Net
from sketchwood.workers.rollups.summaries.per_key import PerKey
from sketchwood.workers.rollups.summaries.present import Present
from sketchwood.workers.rollups.summaries.quantiles import Quantiles
from sketchwood.workers.rollups.summaries.sample import RowSample
from sketchwood.workers.rollups.summaries.sequence import Numbering
from sketchwood.workers.rollups.summaries.theta import Theta
from sketchwood.workers.rollups.summaries.times import Times
from sketchwood.workers.rollups.summaries.totals import Totals
from sketchwood.workers.rollups.summaries.weighted import Gains, Losses
from sketchwood.workers.rollups.summary import Summary

# The order of a stored page's columns. A new kind must want nothing from rollups that do not name it.
SUMMARIES: tuple[type[Summary], ...] = (
    Times,
    Present,
    Totals,
    Theta,
    Hll,
    PerKey,
    Quantiles,
    Frequent,
    Gains,
    Losses,
    Net,
    RowSample,
    Numbering,
)

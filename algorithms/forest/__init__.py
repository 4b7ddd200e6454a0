"""The forest: CVFDTs, boosted trees and a linear model, whose votes are weighted as they prove right."""

from sketchwood.algorithms.forest.frozen import ForestEnsemble
from sketchwood.algorithms.forest.learner import Forest

__all__ = ["Forest", "ForestEnsemble"]

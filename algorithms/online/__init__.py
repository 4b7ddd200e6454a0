"""Learners that decide on each row before they see the next."""

from sketchwood.algorithms.online.kmeans import OnlineKMeans
from sketchwood.algorithms.online.linear import OnlineLinearClassifier
from sketchwood.algorithms.online.pca import OnlinePCA
from sketchwood.algorithms.online.portfolio import OnlineNewtonStep, UniversalPortfolio
from sketchwood.algorithms.online.ski_rental import SkiRental

__all__ = [
    "OnlineKMeans",
    "OnlineLinearClassifier",
    "OnlineNewtonStep",
    "OnlinePCA",
    "SkiRental",
    "UniversalPortfolio",
]

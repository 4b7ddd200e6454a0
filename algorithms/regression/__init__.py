"""Learners that predict a number, with an interval."""

from sketchwood.algorithms.regression.ensemble import RegressorEnsemble
from sketchwood.algorithms.regression.linear import OnlineLinearRegressor
from sketchwood.algorithms.regression.trees import CVFDTRegressor, ForestRegressor

__all__ = ["CVFDTRegressor", "ForestRegressor", "OnlineLinearRegressor", "RegressorEnsemble"]

"""Makes a classifier's probabilities mean what they say."""

from sketchwood.algorithms.calibration.calibrator import Calibrator
from sketchwood.algorithms.calibration.handover import Handover

__all__ = ["Calibrator", "Handover"]

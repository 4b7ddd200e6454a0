"""Decision trees, all on one set of counts, split criteria and kernels."""

from sketchwood.algorithms.trees.cvfdt import CVFDT
from sketchwood.algorithms.trees.ensemble import TreeEnsemble
from sketchwood.algorithms.trees.vfdt import VFDT

__all__ = ["CVFDT", "VFDT", "TreeEnsemble"]

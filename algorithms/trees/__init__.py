"""Decision trees, all on one set of counts, split criteria and kernels."""

from sketchwood.algorithms.trees.cvfdt import CVFDT
from sketchwood.algorithms.trees.ensemble import TreeEnsemble
from sketchwood.algorithms.trees.id3 import ID3
from sketchwood.algorithms.trees.vfdt import VFDT
from sketchwood.algorithms.trees.windowed import WindowedVFDT

__all__ = ["CVFDT", "ID3", "VFDT", "TreeEnsemble", "WindowedVFDT"]

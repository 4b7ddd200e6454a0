"""The kinds of model that a pipeline file can name. A new kind is a line here, and its folder."""

from typing import NamedTuple


class KindEntry(NamedTuple):
    folder: str  # in workers/models, which imports it on first use because most kinds load Numba
    class_name: str  # of the `Kind` in the folder's model.py
    has_label: bool = False


KINDS = {
    "cvfdt": KindEntry("trees", "CvfdtKind", has_label=True),
    "vfdt": KindEntry("trees", "VfdtKind", has_label=True),
    "forest": KindEntry("forest", "ForestKind", has_label=True),
    "linear": KindEntry("linear", "LinearKind", has_label=True),
    "kmeans": KindEntry("kmeans", "KMeansKind"),
    "pca": KindEntry("pca", "PcaKind"),
    "ski_rental": KindEntry("ski_rental", "SkiRentalKind"),
    "portfolio": KindEntry("portfolio", "PortfolioKind"),
}

# Those of them that may have a `target` in place of a `label`.
REGRESSORS = {
    "cvfdt": KindEntry("regressor", "CvfdtRegressorKind"),
    "forest": KindEntry("regressor", "ForestRegressorKind"),
    "linear": KindEntry("regressor", "LinearRegressorKind"),
}


def kind_entry(name: str, has_target: bool) -> KindEntry:
    return REGRESSORS[name] if has_target and name in REGRESSORS else KINDS[name]

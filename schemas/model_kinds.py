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

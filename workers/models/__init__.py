"""The kinds of model that a pipeline file can name."""

from importlib import import_module

from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.workers.models.kind import Kind

# Imported on first use, because most of them load Numba.
_KINDS = {
    "cvfdt": ("trees", "CvfdtKind"),
    "vfdt": ("trees", "VfdtKind"),
    "linear": ("linear", "LinearKind"),
    "kmeans": ("kmeans", "KMeansKind"),
    "pca": ("pca", "PcaKind"),
    "ski_rental": ("ski_rental", "SkiRentalKind"),
    "portfolio": ("portfolio", "PortfolioKind"),
}


def kind_of(definition: ModelDefinition) -> Kind:
    module, name = _KINDS[definition.model.kind]
    kind: type[Kind] = getattr(import_module(f"{__name__}.{module}"), name)
    return kind(definition)

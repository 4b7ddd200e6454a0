import numpy as np
from sklearn.decomposition import IncrementalPCA

from benchmarks.online.common import feed, print_table, rate, real_rows
from sketchwood.algorithms import OnlinePCA
from tests.support.online_kinds import from_partitions

ROWS, WIDTH, K = 150_000, 100, 10


def generated():
    random = np.random.default_rng(0)
    noise = random.normal(size=(ROWS, WIDTH))
    yield "rank 10 and noise", random.normal(size=(ROWS, K)) @ random.normal(size=(K, WIDTH)) + 0.1 * noise
    yield "power-law spectrum", noise / np.arange(1, WIDTH + 1)
    yield "noise alone", noise


def speed(name, rows, mode, size):
    settings = {"k": K} if mode == "k = 10" else {"delta": np.linalg.norm(rows, 2) ** 2 / 100}
    model = OnlinePCA(**settings)
    own, again = (rate(ROWS, lambda: feed(model.learn_transform_many, rows, size), 1) for _ in range(2))
    other = rate(ROWS // 5, lambda: feed(IncrementalPCA(K).partial_fit, rows[: ROWS // 5], size))
    return (
        name,
        mode,
        len(model.directions),
        f"{size:,}",
        f"{own:,.0f}",
        f"{other:,.0f}",
        f"{own / other:.1f}×",
        f"{again / other:.1f}×",
    )


def merged_error(name, rows, k, sketch_size):
    def error(partitions):
        settings = f'kind = "pca"\nk = {k}\nsketch_size = {sketch_size}'
        components = np.array(from_partitions(rows, settings, partitions)["components"])
        return np.sum((rows - rows @ components.T @ components) ** 2)

    best = np.sum(np.linalg.svd(rows, compute_uv=False)[k:] ** 2)
    return name, k, sketch_size, f"{error(1) / best:.3f}", f"{error(8) / best:.3f}"


def main():
    OnlinePCA(k=1).learn_many(np.eye(2))  # compiles
    modes = ("k = 10", "Δ = σ₁² / 100")
    print_table(
        "PCA: speed at 100 dimensions",
        [
            "Data",
            "Mode",
            "Directions",
            "Batch",
            "Rows/s",
            "`IncrementalPCA` rows/s",
            "Ratio",
            "On a second pass",
        ],
        (speed(*data, mode, size) for data in generated() for mode in modes for size in (500, 10_000)),
    )
    print_table(
        "PCA: squared error of the components, over that of the exact SVD",
        ["Data", "k", "`sketch_size`", "One learner", "8 partitions"],
        (merged_error(name, rows, 4, size) for name, rows in real_rows().items() for size in (128, 8)),
    )

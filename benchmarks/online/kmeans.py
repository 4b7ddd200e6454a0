import numpy as np
from sklearn.cluster import MiniBatchKMeans, kmeans_plusplus

from benchmarks.online.common import feed, print_table, rate, real_rows
from sketchwood.algorithms import OnlineKMeans
from tests.support.online import kmeans_cost
from tests.support.online_kinds import from_partitions

SEEDS = range(5)
TIMED_ROWS = 100_000


def quality(name, rows, k):
    opened, unlimited, at_once, in_the_end, merged = [], [], [], [], []
    for seed in SEEDS:
        model, free = OnlineKMeans(k, seed=seed), OnlineKMeans(k, seed=seed, max_centers=10 * k)
        model.learn_many(rows)
        free.learn_many(rows)
        opened.append(len(model.centers) / k)
        unlimited.append(len(free.centers) / k)
        peer = kmeans_cost(rows, kmeans_plusplus(rows, len(model.centers), random_state=seed)[0])
        own = kmeans_cost(rows, model.centers)
        at_once.append(model.cost / peer)
        in_the_end.append(own / peer)
        one, eight = (from_partitions(rows, f'kind = "kmeans"\nk = {k}\nseed = {seed}', n) for n in (1, 8))
        merged.append(kmeans_cost(rows, eight["centers"]) / min(own, kmeans_cost(rows, one["centers"])))
    spans = [f"{min(ratios):.2f} to {max(ratios):.2f}" for ratios in (opened, unlimited)]
    return name, k, *spans, *(f"{np.mean(ratios):.2f}" for ratios in (at_once, in_the_end, merged))


def speed(name, rows, k, size):
    rows = np.resize(rows, (TIMED_ROWS, rows.shape[1]))
    model = OnlineKMeans(k)
    model.learn_many(rows)
    peer = MiniBatchKMeans(len(model.centers), random_state=0).partial_fit(rows[:1024])
    own = rate(len(rows), lambda: feed(model.learn_predict_many, rows, size))
    other = rate(len(rows), lambda: feed(peer.partial_fit, rows, size))
    return name, k, f"{size:,}", f"{own:,.0f}", f"{other:,.0f}", f"{own / other:.1f}×"


def main():
    cases = [(name, rows, k) for name, rows in real_rows().items() for k in (10, 50, 100)]
    costs = ["Cost at once / k-means++", "Final cost / k-means++", "8 partitions / one learner"]
    print_table(
        "k-means: five seeds",
        ["Data", "k", "Centres / k", "With the limit lifted", *costs],
        (quality(*case) for case in cases),
    )
    print_table(
        "k-means: speed",
        ["Data", "k", "Batch", "Rows/s", "`MiniBatchKMeans` rows/s", "Ratio"],
        (speed(*case, size) for case in cases if case[2] != 50 for size in (1024, 20_000)),
    )

"""Sketches go to and from Apache DataSketches for Java."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from sketchwood.algorithms import FrequentItemsSketch, HllSketch, KllSketch, ThetaSketch, TupleSketch
from sketchwood.algorithms.core.errors import FormatError
from tests.support.data import shared_file
from tests.support.maven import NoJavaError, class_path

SIZES = [0, 1, 1000, 100_000]


def opened(family, name, count):
    return family.from_datasketches(shared_file(f"java-sketches/{name}_n{count}_java.sk").read_bytes())


@pytest.mark.parametrize(
    ("family", "name", "count"),
    [(ThetaSketch, "theta_compressed", count) for count in SIZES[2:]]
    + [
        (f, name, n)
        for f, name in [(ThetaSketch, "theta"), (HllSketch, "hll4"), (HllSketch, "hll8")]
        for n in SIZES
    ],
)
def test_javas_distinct_counts_merge_with_ours_and_share_their_values(family, name, count):
    merged = family().update_many(np.arange(count // 2, count + 500)).merge(opened(family, name, count))
    _, low, high = merged.estimate()
    assert low <= count + 500 <= high <= 1.1 * (count + 500)


@pytest.mark.parametrize("count", SIZES)
def test_javas_quantiles_merge_with_ours(count):
    ours = KllSketch().update_many(np.arange(count + 1, count + 101))
    _, low, high = ours.merge(opened(KllSketch, "kll_double", count)).quantile(0.25)
    assert low <= np.ceil((count + 100) / 4) <= high <= low + 0.04 * count


@pytest.mark.parametrize("count", SIZES)
def test_javas_frequent_items_merge_with_ours(count):
    merged = opened(FrequentItemsSketch, "frequent_string", count).update_many(["1"], [10**6])
    [(item, (_, low, high))] = merged.top(1)
    assert (item, merged.counters().total) == ("1", count + 10**6)
    assert low <= 10**6 + min(count, 1) <= high


@pytest.mark.parametrize("family", [ThetaSketch, HllSketch, KllSketch, FrequentItemsSketch])
def test_other_bytes_are_refused(family):
    with pytest.raises(FormatError):
        family.from_datasketches(b"not a sketch of any kind")


def test_java_reads_our_exports_with_the_same_estimates(tmp_path):
    try:
        jars = class_path("org.apache.datasketches:datasketches-java:7.0.1")
    except NoJavaError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))
    expected = {}
    for count in SIZES:
        numbers = np.arange(count)
        texts = [f"é{number * (number % 3)}" for number in numbers]
        readings = {
            "theta": (theta := ThetaSketch().update_many(texts), theta.estimate().value),
            "hll": (hll := HllSketch().update_many(texts), hll.estimate().value),
            "kll": (kll := KllSketch().update_many(numbers + 1), kll.quantile(0.5).value or 0),
            "frequent": (top := FrequentItemsSketch().update_many(texts), top.estimate("é0").high),
            "tuple": (sums := TupleSketch().update_many(texts, numbers), sums.sum().value),
        }
        for name, (sketch, estimate) in readings.items():
            (path := tmp_path / f"{name}-{count}").write_bytes(sketch.to_datasketches())
            expected[path] = estimate
    reader = Path(__file__).with_name("ReadSketches.java")
    command = ["java", "--add-modules=jdk.incubator.foreign", "-XX:TieredStopAtLevel=1", "-cp", jars, reader]
    java = subprocess.run([*command, *expected], capture_output=True, text=True)
    assert java.returncode == 0, java.stderr
    assert list(map(float, java.stdout.split())) == pytest.approx(list(expected.values()), abs=0.5, rel=1e-12)

"""What every kind of model promises in a pipeline."""

import json
import struct

import numpy as np
import pyarrow as pa
import pytest

from sketchwood.schemas.model_kinds import KINDS
from sketchwood.workers.models import kind_class
from tests.support.engine import batch_of
from tests.support.online import kmeans_cost
from tests.support.online_kinds import global_model, kind_for
from tests.support.wild import plane, spoiled

CLASSIFIER = 'features = ["a", "b", "c", "who"]\nlabel = "up"'
NUMBERS = 'features = ["a", "b", "c"]'
MEASURED = {  # `loss` can judge these
    "linear perceptron": f'{CLASSIFIER}\nloss = "perceptron"',
    "kmeans": f"{NUMBERS}\nk = 20",
    "kmeans paper": f'{NUMBERS}\nk = 20\nvariant = "paper"\nmax_centers = 200',
    "pca": f"{NUMBERS}\nk = 1",
    "ski_rental": 'features = ["a"]\nprice = 5000',
    "portfolio": f"{NUMBERS}\nprices = true",
    "portfolio newton": f'{NUMBERS}\nprices = true\nstrategy = "newton"',
}
MEASURED |= {name: CLASSIFIER for name, entry in KINDS.items() if entry.has_label}
CASES = {name: kind_class(name).examples[0] for name in KINDS} | MEASURED


def table(rows, labels, notes=None):
    columns = dict(zip("abc", (pa.array(column, from_pandas=True) for column in rows.T), strict=True))
    return pa.record_batch(
        columns | {"who": pa.array(notes or [None] * len(rows), pa.string()), "up": labels}
    )


def kind_named(case):
    return kind_for(table(*plane(1)), f'kind = "{case.split()[0]}"\n{CASES[case]}')


def loss(case, kind, model, rows, labels):
    """Of a global model, on clean rows. A point of accuracy is 0.01."""
    described = kind.describe(model)
    json.dumps(described, allow_nan=False)
    if "accuracy" in described:
        return np.mean(np.array(kind.predict(model, table(rows, labels))["prediction"]) != labels)
    if case.startswith("kmeans"):  # which centres open is a matter of chance, worth up to a tenth of the cost
        return np.log(kmeans_cost(rows, np.array(described["centers"]))) / 20
    if case == "pca":
        return np.log(np.mean(kind.predict(model, table(rows, labels))["anomaly"]))
    if case == "ski_rental":
        return described["ratio"] > 2
    return np.mean([np.abs(np.array(own["weights"]) - 1 / 3).max() for own in described["portfolios"]]) / 10


@pytest.mark.parametrize("case", MEASURED)
def test_wild_values_in_one_partition_do_not_harm_the_global_model(case):
    kind, (rows, labels), held_out = kind_named(case), plane(18_000), plane(3000, seed=1)
    if case.startswith("portfolio"):
        rows, labels = 100 + rows[:3000] / 1000, labels[:3000]
    size = len(rows) // 3

    def snapshot(part, given):
        learner = kind.start()
        learner.learn(batch_of(table(given, labels[part * size :][:size]), np.arange(size)))
        return learner.snapshot()

    clean = {part: snapshot(part, rows[part * size :][:size]) for part in range(3)}
    expected = loss(case, kind, kind.combine(clean), *held_out)
    for name, given in spoiled(rows[:size], late=size // 2):
        if not (case.startswith("portfolio") and name.startswith("30 ")):  # those move like real prices
            model = kind.combine(clean | {0: snapshot(0, given)})
            assert kind.describe(model)["seen"] == len(rows)
            assert loss(case, kind, model, *held_out) < expected + 0.01, name


@pytest.mark.parametrize("case", ["cvfdt", "linear", "linear perceptron", "kmeans", "pca"])
@pytest.mark.parametrize(("size", "wild"), [(1, 1), (12, 1), (200, 200)])
def test_a_partition_that_goes_quiet_after_wild_first_rows_does_no_harm(case, size, wild):
    kind, (rows, labels), held_out = kind_named(case), plane(6000), plane(3000, seed=1)
    partitions, given = np.arange(6000) < size, rows.copy()
    given[:wild, 0] = 2**31 - 1
    clean, found = (
        loss(case, kind, global_model(kind, table(each, labels), partitions * 1), *held_out)
        for each in (rows, given)
    )
    assert found < clean + 0.01


def test_a_classifier_with_no_room_for_more_classes_says_so():
    columns = table(plane(300)[0], np.arange(300))
    kind = kind_for(columns, f'kind = "linear"\n{CLASSIFIER}')
    assert "it has 256 classes" in kind.describe(global_model(kind, columns, 0))["warnings"][0]


def spellings(value):
    """The leading bytes of a number as arrays, msgpack and JSON hold it, so that rounding hides nothing."""
    for signed in (value, -value):
        yield from (struct.pack("<d", signed)[2:], struct.pack(">d", signed)[:6], struct.pack("<f", signed))
    yield repr(value)[:11].encode()


# A ski rental's result is its keys' sums of rent, and docs/models.md says so.
@pytest.mark.parametrize("case", [case for case in CASES if case != "ski_rental"])
@pytest.mark.parametrize("size", [1, 2, 9, 12, 40, 600])
def test_nothing_that_leaves_a_partition_holds_a_value_of_one_row(case, size):
    kind, (rows, _) = kind_named(case), plane(size)
    rows[-1] += 900  # a cluster of its own
    rows[1:, 2] = np.nan  # a column with one value
    notes = [f"secret-{n}" for n in range(size)]
    columns = table(rows, np.arange(size) > 0, notes)
    learner = kind.start()
    learner.learn(batch_of(columns, np.arange(size)))
    model = global_model(kind, columns, 0)
    sent = learner.snapshot() + model + json.dumps(kind.describe(model)).encode()
    assert kind.describe(model)["seen"] == size
    assert b"secret" not in sent
    assert [v for v in rows[rows == rows].tolist() if any(part in sent for part in spellings(v))] == []


@pytest.mark.parametrize("case", ["kmeans", "pca", "portfolio"])
def test_wild_values_are_reported(case):
    kind, (rows, labels) = kind_named(case), plane(100)
    rows[50, 0] = 2**31 - 1
    (warning,) = kind.describe(global_model(kind, table(rows + 1, labels), 0))["warnings"]
    assert warning.startswith("2 moves" if case == "portfolio" else "1 rows were not learned")


@pytest.mark.parametrize("case", ["cvfdt", "vfdt"])
@pytest.mark.parametrize(
    ("start", "step", "shown"), [(1_700_000_000, 1, "1700000003.5"), (10**18, 2048, "1000000000000007168")]
)
def test_a_split_between_large_numbers_is_shown_with_its_true_threshold(case, start, step, shown):
    kind, steps = kind_named(case), np.random.default_rng(0).integers(0, 10, 3000)
    columns = table(np.column_stack([start + step * steps, 0 * steps, 0 * steps]), steps > 3)
    model = global_model(kind, columns, 0)
    assert kind.describe(model)["trees"][0]["rules"][0].startswith(f"if a <= {shown} then False (100%")
    assert kind.explain(model, columns.filter(steps == 4)[:1])[0]["path"] == [f"a > {shown}"]

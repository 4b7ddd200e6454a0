import numpy as np
import pyarrow as pa

from tests.support.late import classifier_for, labels_late, published


def test_late_labels_bring_their_votes_back_whatever_the_batches():
    random = np.random.default_rng(0)
    runs = random.integers(0, 2, 40).repeat(100) > 0
    columns = pa.record_batch({"a": random.random(4000), "label": runs ^ (random.random(4000) < 0.05)})
    kind = classifier_for(columns, 'kind = "forest"')
    prompt, whole, pieces = kind.start(), kind.start(), kind.start()
    labels_late(prompt, columns, 1)
    assert labels_late(whole, columns, 500) == labels_late(pieces, columns, 500, steps_a_batch=777)
    assert whole.model.to_bytes() == pieces.model.to_bytes()

    def weight_of_the_trees(learner):
        members = kind.describe(published(kind, learner))["trees"][0]["members"]
        return sum(each["weight"] for each in members if each["member"].startswith("tree"))

    assert weight_of_the_trees(whole) < 0.3 < 0.7 < weight_of_the_trees(prompt)

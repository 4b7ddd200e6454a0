from types import SimpleNamespace

from sketchwood.schemas.pipeline import load_pipeline
from sketchwood.schemas.snapshots import Progress, Tally
from sketchwood.workers.agents.aggregate.state import STATE_FORMAT, AggregateState, Heard
from sketchwood.workers.kafka.steady_cut import SteadyCut

PIPELINE = """
name = "shop"
[streams.visits]
topic = "visits"
fields = { site = "text" }
[[streams.visits.rollups]]
by = ["site"]
"""


def shard(number, folded):
    report = Progress(0, "", b"history", number, 10 * number, None, 1, Tally(), 0)
    state = AggregateState(heard={0: Heard(b"history", applied=number, latest=report, folded=folded)})
    return SimpleNamespace(manifest=SimpleNamespace(state=STATE_FORMAT.encode(state)))


def test_shards_that_are_apart_are_shown_only_if_they_stay_so(tmp_path):
    (tmp_path / "shop.toml").write_text(PIPELINE)
    (definition,) = load_pipeline(tmp_path / "shop.toml").definitions
    cut = SteadyCut([definition])

    def shown(shards, now_s):
        return cut.of({definition.id: shards}, now_s)[definition.id]

    unfolded = [shard(2, folded=1), *[shard(1, folded=1)] * 3]
    apart, level = [shard(2, folded=2), *[shard(1, folded=1)] * 3], [shard(2, folded=2)] * 4
    assert shown(unfolded, 0) is unfolded
    assert shown(apart, 1) is unfolded
    assert shown(level, 2) is level
    apart = [shard(3, folded=3), *level[1:]]
    assert shown(apart, 10) is level
    assert shown(apart, 14) is apart

"""A file for each summary that a rollup can keep. schemas/summary_kinds.py lists them."""

from importlib import import_module
from itertools import chain

from sketchwood.schemas.summary_kinds import SUMMARY_KINDS
from sketchwood.workers.rollups.summaries.present import Present
from sketchwood.workers.rollups.summaries.times import Times
from sketchwood.workers.rollups.summary import Summary

BY_SETTING: dict[str, list[type[Summary]]] = {
    setting: [getattr(import_module(f"{__name__}.{entry.file}"), name) for name in entry.classes]
    for setting, entry in sorted(SUMMARY_KINDS.items(), key=lambda item: item[1].place)
}
# In the order of a stored page's columns, which is also that of preference where several answer an aggregate.
SUMMARIES: tuple[type[Summary], ...] = (Times, Present, *chain(*BY_SETTING.values()))
ANSWERED_BY = {f: [s for s in SUMMARIES if f in s.aggregates] for k in SUMMARIES for f in k.aggregates}
EXPORTED_BY = {kind.export: kind for kind in SUMMARIES if kind.export}

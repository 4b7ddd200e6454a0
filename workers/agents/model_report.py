"""What `sketchwood model --json` prints: a global model's description, and what it covers."""

from collections.abc import Mapping, Sequence
from typing import Any

from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.snapshots import Covered
from sketchwood.workers.agents.coverage import joins_of, left_out, shares_of
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.agents.reports import Reports
from sketchwood.workers.models import kind_of

_JOIN_COUNTS = ("waiting_rows", "waiting_labels", "expired_rows", "unmatched_labels", "rows_without_id")


def describe_model(view: GlobalView, definition: ModelDefinition) -> dict[str, Any]:
    coverage, data, stream = view.coverage(definition), view.model(definition), definition.stream.name
    described = {} if data is None else kind_of(definition).describe(data)
    heard = view.reports(definition)
    covered = {partition: each.covered for partition, each in heard.latest.items() if each.covered}
    missing = sorted({*coverage.missing, *(heard.latest.keys() - covered.keys())})
    oldest = min((each.sent_at for each in covered.values()), default=None)
    report = {
        "name": definition.model.name,
        "kind": definition.model.kind,
        "version": view.model_version(definition),
        "serve": definition.model.serve,
        "seen": 0,
        "accuracy": None,
        "recent_accuracy": None,
        **described,
        "received": sum(each.tally.accepted for each in heard.latest.values()),
        "covers": {
            "offsets": {stream: {str(partition): each.offset for partition, each in covered.items()}},
            "missing": [f"{stream}:{partition}" for partition in missing],
            "age_s": None if oldest is None else max(0.0, (view.now() - oldest) / SECOND),
        },
        "warnings": [*coverage.warnings, *described.get("warnings", ())],
    }
    if definition.sides:
        _add_join(report, definition, heard, covered, missing)
    return report


def _add_join(
    report: dict[str, Any],
    definition: ModelDefinition,
    heard: Reports,
    covered: Mapping[int, Covered],
    missing: Sequence[int],
) -> None:
    """The partitions that report are the join topic's, so the inputs' offsets come from what those saw."""
    joins = joins_of(heard)
    if definition.model.labels:
        report["late_labels"] = {name: sum(getattr(join, name) for join in joins) for name in _JOIN_COUNTS}
    covers = report["covers"]
    covers["offsets"], covers["missing"] = {}, []
    for side in definition.sides:
        shares = [covered[p].sides[side.is_labels] if p in covered else {} for p in range(heard.partitions)]
        name, seen = side.stream.name, shares_of(side, heard)
        partitions = range(max((share.partitions for share in seen), default=0))
        common = [p for p in partitions if all(p in share for share in shares)]
        offsets = {p: min(share[p] for share in shares) for p in common}
        covers["offsets"][name] = {str(partition): offset for partition, offset in offsets.items()}
        # Each join partition takes a share of every input partition.
        covers["missing"] += [f"{name}:{p}" for p in partitions or [0] if missing or p not in offsets]
        report["warnings"] += left_out(side, [tally for share in seen for tally in share.tallies.values()])
    if (held := sum(join.held_rows for join in joins)) > report["seen"]:
        report["warnings"].append(
            f"{held:,} rows have their label, and wait for older rows that have none yet. To learn them "
            'sooner, shorten `labels.wait`, or set `labels.learn = "on_label"`.'
        )

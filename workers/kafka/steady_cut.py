"""Hides the moments in which one shard has folded deltas that another has not stored yet."""

from collections.abc import Iterable, Mapping

from sketchwood.schemas.definitions import Definition
from sketchwood.workers.agents.global_view import GlobalView, Shards

_LONGEST_WAIT_S = 3.0  # shards that stay apart for longer are shown, and answers have bounds


class SteadyCut:
    def __init__(self, definitions: Iterable[Definition]) -> None:
        self._definitions = list(definitions)
        self._shown: dict[bytes, Shards] = {}
        self._apart_since: dict[bytes, float] = {}
        self.is_waiting = False

    def of(self, stores: Mapping[bytes, Shards], now_s: float) -> dict[bytes, Shards]:
        """Each definition's newest shards, or for a short while the last that agreed."""
        view, self.is_waiting = GlobalView(stores, 0), False
        for definition in self._definitions:
            key, shards = definition.id, stores[definition.id]
            if shards is self._shown.get(key) and key not in self._apart_since:
                continue
            if len(shards) == 1 or not view.reports(definition).ahead:
                self._apart_since.pop(key, None)
            elif now_s - self._apart_since.setdefault(key, now_s) < _LONGEST_WAIT_S:
                self.is_waiting = True
                self._shown.setdefault(key, shards)
                continue
            self._shown[key] = shards
        return dict(self._shown)

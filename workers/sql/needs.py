"""What a query needs of a rollup: which of it the rollup lacks, and the lines of one that has it all."""

import math
from collections import defaultdict

from sketchwood.schemas.buckets import Grid
from sketchwood.schemas.definitions import RollupDefinition
from sketchwood.schemas.duration import DAY, SECOND, Duration
from sketchwood.schemas.summary_kinds import SUMMARY_KINDS
from sketchwood.schemas.text import as_toml, as_toml_key
from sketchwood.workers.agents.view import Coverage


class Needs:
    def __init__(self, definition: RollupDefinition) -> None:
        self._stream, self._every = definition.stream.name, definition.rollup.every
        self.within: list[Grid] = []  # no cell that is read may cross an edge of these
        self.step = 0  # a length that nests in them all
        self.lacking: dict[str, None] = {}  # in order, each once
        self._timed = False
        self._settings: dict[str, dict[str, dict[str, None]]] = defaultdict(dict)

    @property
    def groups(self) -> bool:
        return bool(self._settings.get("by"))

    def add(self, setting: str, fields: tuple[str, ...], met: bool) -> None:
        self._settings[setting].setdefault(fields[0], {}).update(dict.fromkeys(fields[1:]))
        if not met:
            self.lacking[f"{' with '.join(map(as_toml, fields))} in `{setting}`"] = None

    def add_time(self) -> None:
        self._timed = True
        if not self._every:
            self.lacking["time buckets (every)"] = None

    def add_grid(self, grid: Grid, coverage: Coverage) -> None:
        self.within.append(grid)
        self.step = math.gcd(self.step, DAY if grid.every.months else math.gcd(grid.every, grid.origin))
        if coverage.grid and not coverage.grid.nests_in(grid, *coverage.span or (grid.origin, grid.origin)):
            self.lacking[f'every = "{Duration(self.step)}" or a part of it'] = None

    def suggestion(self) -> str:
        """A rollup that has all that was needed, as lines of the pipeline file."""
        lines = [f"[[streams.{as_toml_key(self._stream)}.rollups]]"]
        if self._timed:
            lines.append(f'every = "{Duration(math.gcd(self.step, self._every or 0) or 60 * SECOND)}"')
        by = self._settings.get("by", ())
        for setting, needs in sorted(self._settings.items()):
            if setting != "by" and SUMMARY_KINDS[setting].keyed:
                pairs = (f"{as_toml_key(key)} = {as_toml(list(fields))}" for key, fields in needs.items())
                lines.append(f"{setting} = {{ {', '.join(pairs)} }}")
            elif fields := [field for field in needs if setting != "frequent" or field not in by]:
                lines.append(f"{setting} = {as_toml(fields)}")
        return "\n".join(lines)

"""Runs every kind of sketch and model through the engine, so that Numba compiles the signatures it needs."""

from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from sketchwood.algorithms.calibration import Handover
from sketchwood.schemas.model_kinds import KINDS, REGRESSORS
from sketchwood.schemas.summary_kinds import SUMMARY_KINDS
from sketchwood.schemas.text import as_toml
from sketchwood.workers.cli.main import build_app
from sketchwood.workers.client import Client
from sketchwood.workers.models import kind_class
from sketchwood.workers.models.kind import Kind
from sketchwood.workers.models.supervised import SupervisedKind
from sketchwood.workers.rollups.summaries import ANSWERED_BY

_ROWS = 12_000
_PIPELINE = """
name = "warm-up"

[streams.rows]
time = "ts"
unique = { field = "n", within = "1m" }
fields = { a="number", b="number", c="number", n="integer", word="text", who="text", up="boolean" }
"""
_LATE = 'id = "n"\nlabels = { stream = "rows" }'
_FIELDS = {"word": "text", "n": "integer", "a": "number", "up": "boolean"}
_QUERIES = (
    "SELECT count(DISTINCT word), median(a) FROM rows WHERE up",
    "SELECT word, count(*) FROM rows GROUP BY 1 ORDER BY 2 DESC LIMIT 3",
    "SELECT count(*) FROM rows WHERE word = 'w1'",
    "SELECT who, sum(n) FROM rows GROUP BY 1 ORDER BY 2 DESC LIMIT 3",
    "SELECT sum(n) FROM rows WHERE who = 'k1'",
)


def warm_up() -> None:
    random = np.random.default_rng(0)
    with TemporaryDirectory() as folder:
        pipeline, state, file = (Path(folder, name) for name in ("pipeline.toml", "state", "rows.jsonl"))
        pipeline.write_text("".join([_PIPELINE, *_rollup_tables(), *_model_tables()]))
        for turn in range(2):  # the second turn restores the state of the first, and has a drift
            rows = _rows(random, turn)
            file.write_bytes(msgspec.json.Encoder().encode_lines(rows))
            _command("run", pipeline, file, "--state", state, "--partitions", 2, "--key", "who")
        _command("uniq", file)
        Handover().run(np.ones(1), np.ones(1))
        client = Client(pipeline, state=state)
        for sql in _QUERIES:
            client.query(sql)
        for name, kinds in ANSWERED_BY.items():
            call = "count(DISTINCT " if name == "distinct" else f"{name}("
            client.query(f"SELECT {call}{_fields_for(kinds[0].setting)[0]}) FROM rows")
        for name, model in client.pipeline.models.items():
            client.describe(name)
            if (kind := kind_class(model.kind, bool(model.target))).predict is not Kind.predict:
                client.model(name).predict_many(rows[:10], reason=kind.gives_reasons)


def _fields_for(setting: str) -> list[str]:
    return [field for field, kind in _FIELDS.items() if kind in SUMMARY_KINDS[setting].types]


def _rollup_tables() -> list[str]:
    """Every summary in cells of middling size and in one large cell, and a rollup of many small cells."""
    every = ""
    for setting, entry in SUMMARY_KINDS.items():
        fields = as_toml(_fields_for(setting))
        value = f"{{ word = {fields}, who = {fields} }}" if entry.keyed else fields
        every += f"{setting} = {value}\n"
    rollups = (f'by = ["up"]\nevery = "10s"\n{every}', every, 'by = ["word"]\ndistinct = ["n"]\n')
    return [f"[[streams.rows.rollups]]\n{rollup}" for rollup in rollups]


def _model_tables() -> list[str]:
    """Each kind's examples, and the first again with late labels if it learns from any."""
    tables: list[str] = []
    kinds = [(name, kind_class(name)) for name in KINDS]
    for name, kind in kinds + [(name, kind_class(name, True)) for name in KINDS if name in REGRESSORS]:
        late = [f"{kind.examples[0]}\n{_LATE}"] * issubclass(kind, SupervisedKind)
        for example in [*kind.examples, *late]:
            tables.append(f'[models.{name}-{len(tables)}]\nstream = "rows"\nkind = "{name}"\n{example}\n')
    return tables


def _command(*arguments: object) -> None:
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        build_app()(list(map(str, arguments)), standalone_mode=False)


def _rows(random: np.random.Generator, turn: int) -> list[dict[str, Any]]:
    a, b, c = np.exp(random.normal(0, 0.01, (3, _ROWS)))
    n = np.arange(turn * _ROWS, (turn + 1) * _ROWS)
    columns = {
        "ts": 1_700_000_000_000 + 10 * n,
        "a": a,
        "b": pa.array(b, mask=n % 100 == 99),
        "c": c,
        "n": n,
        "word": np.char.add("w", random.zipf(1.05, _ROWS).astype(str)),
        "who": np.char.add("k", random.integers(0, 8, _ROWS).astype(str)),
        "up": (b if turn else a) > 1,
    }
    rows: list[dict[str, Any]] = pa.table(columns).to_pylist()
    return rows

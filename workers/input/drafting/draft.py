"""Chooses groups, sketches and features from the columns' profiles, and writes the pipeline file."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from textwrap import wrap

import numpy as np

from sketchwood.schemas.duration import Duration
from sketchwood.schemas.errors import SketchwoodError, unknown
from sketchwood.schemas.expressions import quoted
from sketchwood.schemas.settings import NUMERIC
from sketchwood.schemas.stream import TimeUnit
from sketchwood.schemas.text import as_toml, as_toml_key, printable
from sketchwood.workers.input.drafting.change_events import new_rows_only, without_envelopes
from sketchwood.workers.input.drafting.event_time import EventTime, Spelling, event_time
from sketchwood.workers.input.drafting.profile import MOST_CATEGORIES, Profile, profile_of
from sketchwood.workers.input.drafting.sample import InputSample
from sketchwood.workers.input.files.raw_rows import matching_columns
from sketchwood.workers.input.records.rows import show

_MOST_GROUPS = 200
_MOST_CLASSES = 100
_MOST_SKETCHES = 12  # of one kind
_ROWS_A_BUCKET = 500
_COMMENT_COLUMN = 44


@dataclasses.dataclass(frozen=True)
class Wishes:
    name: str
    label: str | None = None
    time: str | None = None
    time_unit: TimeUnit | None = None
    time_format: str | None = None
    used: frozenset[str] = frozenset()  # the casefolded columns of queries, which bring their own rollups
    derive: Mapping[str, str] = dataclasses.field(default_factory=dict)


def draft_pipeline(sample: InputSample, wishes: Wishes) -> str:
    return "".join(f"{line}\n" for line in _Draft(sample, wishes).lines())


class _Draft:
    def __init__(self, whole: InputSample, wishes: Wishes) -> None:
        _refuse_if_no_header(list(whole.columns))
        self._rows, self._wishes = whole.rows, wishes
        self._sample = sample = without_envelopes(whole)
        self._name = _identifier(wishes.name)[:100]
        self._label = _column(sample, wishes.label, "--label")
        self._names = _field_names(sample, wishes.used)
        queried = {path for path, name in self._names.items() if name.casefold() in wishes.used}
        stated = Spelling(wishes.time_unit, wishes.time_format)
        self._time = event_time(sample, _column(sample, wishes.time, "--time"), stated, queried)
        others = [path for path in sample.columns if not self._time or path != self._time.path]
        profiles = [profile_of(path, sample, is_queried=path in (*queried, self._label)) for path in others]
        self._declared = [profile for profile in profiles if profile.present]
        self._fields = [profile for profile in self._declared if profile.path != sample.operation]
        self._empty = [profile for profile in profiles if not profile.present]

    def lines(self) -> list[str]:
        return [
            f"# Drafted by `sketchwood init` from {self._rows:,} rows. Edit it freely.",
            _setting("name", self._name, "prefixes every topic and group"),
            *self._stream(),
            *self._field_tables(),
            *(() if self._wishes.used else self._rollup()),
            *(self._model(self._label) if self._label else ()),
        ]

    def _stream(self) -> list[str]:
        sample = self._sample
        lines = ["", _commented(f"[streams.{self._name}]", "a table in SQL")]
        lines += [_setting("topic", sample.topic or self._name), *_paragraph(sample.caution or "")]
        lines.append(_setting("format", sample.format, "in Kafka: json, msgpack, avro or protobuf"))
        if self._time is None:
            lines.append('# No field holds times, so the SQL column "ts" is when a record was sent or read.')
        else:
            lines.append(
                _setting("time", self._names[self._time.path], "with no zone it is UTC: see time_zone")
            )
            first = f"so the first is {np.datetime64(int(self._time.times[0]), 'us').astype('M8[s]')}"
            for setting, value in zip(("time_unit", "time_format"), self._time.spelling, strict=True):
                if value:
                    lines.append(_setting(setting, value, first))
        if sample.key_format:
            lines.append(_setting("key_format", sample.key_format, "as Java's serializer writes it"))
        if sample.explode:
            lines.append(_setting("explode", sample.explode, "a row for each element of this list"))
        if sample.operation:
            new_rows = new_rows_only(self._names[sample.operation])
            lines.append(_setting("where", new_rows, "so that an update or a deletion is not one more row"))
        return lines

    def _field_tables(self) -> list[str]:
        names = self._names
        lines = self._table("fields", "text, number, integer or boolean")
        lines += [
            _setting(names[f.path], "text" if f.cleaning else f.type, _summary(f)) for f in self._declared
        ]
        lines += [f"# {_setting(names[f.path], 'text', 'no value in the sample')}" for f in self._empty]
        lines += [line for note in self._sample.notes for line in _paragraph(note)]
        used = [field.path for field in self._declared] + ([self._time.path] if self._time else [])
        if renamed := [path for path in used if names[path] != path]:
            lines += self._table("paths", "where these fields are in a record")
            lines += [_setting(names[path], path) for path in renamed]
        derived = {names[f.path]: f.cleaning(quoted(names[f.path])) for f in self._fields if f.cleaning}
        if derived := derived | dict(self._wishes.derive):
            lines += self._table("derive", "DuckDB's expressions")
            lines += [_setting(name, expression) for name, expression in derived.items()]
        return lines

    def _table(self, name: str, comment: str) -> list[str]:
        return ["", _commented(f"[streams.{self._name}.{name}]", comment)]

    def _rollup(self) -> list[str]:
        groups = _groups(self._fields)
        named = [f for f in self._fields if f not in groups and (f.type not in NUMERIC or f.is_id)]
        sketches = [
            ("distinct", named, "count(DISTINCT x), INTERSECT, EXCEPT"),
            ("quantiles", [f for f in self._fields if f.type in NUMERIC and not f.is_id], "median, sum, avg"),
            ("frequent", [f for f in named if f.distinct < f.present], "GROUP BY x ORDER BY count(*) DESC"),
        ]
        lines = ["", _commented(f"[[streams.{self._name}.rollups]]", "one cell per time bucket and group")]
        lines.append(_setting("by", self._names_of(groups), "what queries may filter and group on"))
        if self._time or self._sample.topic:
            lines.append(_setting("every", _bucket(self._time), "the finest time that queries can ask for"))
            lines.append(_commented('# keep = "30d"', "without it, buckets are kept for ever"))
        for setting, fields, answers in sketches:
            if fields:
                lines.append(_setting(setting, self._names_of(fields[:_MOST_SKETCHES]), answers))
        return lines

    def _model(self, label: str) -> list[str]:
        target = next((field for field in self._fields if field.path == label), None)
        if target is None or target.distinct > _MOST_CLASSES:
            found = f"{target.distinct:,} different values" if target else "none"
            raise SketchwoodError(
                f'--label: a label has up to {_MOST_CLASSES} classes, and "{label}" has {found}.'
            )
        features = [
            field
            for field in self._fields
            if field is not target and not field.is_id and (field.type in NUMERIC or _is_category(field))
        ]
        if not features:
            raise SketchwoodError("--label: no other field is a number or a category, to predict it from.")
        name = self._names[label]
        return [
            "",
            f"[models.{name[:100] if name.isascii() else 'classifier'}]",
            _setting("stream", self._name),
            _setting("kind", "cvfdt", "a decision tree that follows drift"),
            _commented("learners = 1", "one sees every row. Without it, each partition has its own"),
            _setting("label", name),
            _setting("features", self._names_of(features), "remove any that is unknown when you predict"),
        ]

    def _names_of(self, fields: Iterable[Profile]) -> list[str]:
        return [self._names[field.path] for field in fields]


def _groups(fields: list[Profile]) -> list[Profile]:
    """Up to two categories, while the cells stay few."""
    chosen: list[Profile] = []
    cells = 1
    for field in fields:
        fits = field.distinct > 1 and cells * field.distinct <= _MOST_GROUPS and len(chosen) < 2
        if fits and field.type not in NUMERIC and not field.is_id and _is_category(field):
            chosen.append(field)
            cells *= field.distinct
    return chosen


def _is_category(field: Profile) -> bool:
    return field.distinct <= min(MOST_CATEGORIES, max(field.present // 2, 2))


def _bucket(time: EventTime | None) -> str:
    """The finest bucket that holds enough rows for its cells. The default is an hour."""
    if time is None:
        return "1h"
    for every in ("1m", "1h"):
        buckets = len(np.unique(time.times // Duration.parse(every)))
        if len(time.times) >= _ROWS_A_BUCKET * buckets or (every == "1h" and buckets <= 48):
            return every
    return "1d"


def _summary(field: Profile) -> str:
    notes = [f"{field.distinct:,} distinct, such as {field.example}"]
    if missing := len(field.values) - field.present - field.unfit:
        notes.append(f"{missing:,} missing")
    if field.unfit:
        notes.append(f"{field.unfit:,} do not fit, and would be rejected")
    if field.may_be_code:
        notes.append('ids or codes? Then write "text"')
    return "; ".join(notes)


def _refuse_if_no_header(paths: list[str]) -> None:
    if all(re.fullmatch(r"[\d\W]+", path) for path in paths):
        raise SketchwoodError("the first row holds values, not names. Add a header row.")
    if timed := next((path for path in paths[:3] if re.search(r"\d\d:\d\d:\d\d", path)), None):
        raise SketchwoodError(
            f"this is not a table: {show(timed)} is no column's name. If it is a log, have it written "
            "as JSON (nginx: log_format with escape=json. Apache: LogFormat). If it is CSV, add a header row."
        )


def _column(sample: InputSample, wanted: str | None, option: str) -> str | None:
    if wanted is None:
        return None
    paths = list(sample.columns)
    names = [sample.names.get(path, path) for path in paths]
    if found := matching_columns(paths, wanted, wanted) or matching_columns(names, wanted, wanted):
        return paths[found[0]]
    raise SketchwoodError(f"{option}: {unknown('field', wanted, map(printable, names))}")


def _field_names(sample: InputSample, used: frozenset[str]) -> dict[str, str]:
    """Names that SQL takes without quotes, or has in `used`. It ignores case, so they differ in more."""
    names: dict[str, str] = {}
    for path in sample.columns:
        name = sample.names.get(path, path)
        if not (name.isidentifier() or name.casefold() in used):
            name = re.sub(r"\W+", "_", name).strip("_") or "field"
            name = f"_{name}" if name[0].isdigit() else name
        while name.casefold() in map(str.casefold, names.values()):
            name += "_"
        names[path] = name
    return names


def _identifier(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_") or "events"
    return f"events_{name}" if name[0].isdigit() else name


def _setting(key: str, value: str | list[str], comment: str | None = None) -> str:
    line = f"{as_toml_key(key)} = {as_toml(value)}"
    return _commented(line, comment) if comment else line


def _paragraph(text: str) -> list[str]:
    return [f"# {line}" for line in wrap(printable(text), 100)]


def _commented(line: str, comment: str) -> str:
    return f"{line:{_COMMENT_COLUMN}}  # {comment}"

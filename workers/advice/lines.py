"""Outlines as lines of a pipeline file."""

import re
from collections.abc import Iterable
from itertools import count, pairwise

from sqlglot import exp

from sketchwood.schemas.summary_kinds import SUMMARY_KINDS
from sketchwood.schemas.text import as_toml, as_toml_key
from sketchwood.workers.advice.outline import Outline
from sketchwood.workers.advice.terms import KnownTerms, tree_of

_MAY_FAIL = (exp.Cast, exp.StrToTime, exp.Ln, exp.Log, exp.Sqrt, exp.JSONExtract, exp.JSONExtractScalar)
_MOST_WORDS = 5
_ARITHMETIC = {"*": "times", "/": "per", "+": "plus", "-": "minus"}
_COMPARISONS = {"=": "is", "<>": "not", "<": "under", "<=": "up_to", ">": "over", ">=": "at_least"}
_SYNTAX = {"case", "when", "then", "else", "end", "cast", "as", "timestamptz"}


class PipelineLines:
    """Names the derived fields that these outlines need."""

    def __init__(self, outlines: Iterable[Outline], terms: KnownTerms) -> None:
        stream = terms.stream
        taken = {name.casefold() for name in (*stream.fields, stream.time_column)}
        needed = dict.fromkeys(term for outline in outlines for term in outline.terms)
        self._names = {term: _name_for(term, taken) for term in needed if not terms.is_field(term)}
        self.derived = {name: _guarded(term) for term, name in self._names.items()}
        self.table = f"streams.{as_toml_key(stream.name)}"

    def name(self, term: str) -> str:
        return self._names.get(term, term)

    def rollup(self, outline: Outline) -> list[str]:
        where = [f"({condition})" for condition in outline.where] if outline.where[1:] else outline.where
        settings: dict[str, str | list[str] | None] = {
            "where": " AND ".join(where),
            "by": list(map(self.name, outline.by)),
            "every": (outline.every and str(outline.every)) or None,
            "time_zone": outline.time_zone,
        }
        lines = [f"{key} = {as_toml(value)}" for key, value in settings.items() if value]
        for setting, entry in SUMMARY_KINDS.items():
            listed: dict[str, list[str]] = {}
            for _, term, weight in (each for each in outline.kept if each.setting == setting):
                listed.setdefault(self.name(term), []).extend([self.name(weight)] if weight else [])
            pairs = ", ".join(f"{as_toml_key(key)} = {as_toml(weights)}" for key, weights in listed.items())
            if listed:
                lines.append(f"{setting} = {f'{{ {pairs} }}' if entry.keyed else as_toml(list(listed))}")
        return [f"[[{self.table}.rollups]]", *lines]


def _guarded(term: str) -> str:
    """A derived field that fails costs every rollup the row, where the query might have left the row out."""
    return f"TRY({term})" if any(type(node) in _MAY_FAIL for node in tree_of(term).walk()) else term


def _name_for(term: str, taken: set[str]) -> str:
    """Made of its words, and added to `taken`."""
    words = []
    for before, token in pairwise(["", *re.findall(r"'[^']*'|\w+|[<>=]+|[*/+-]", term.lower())]):
        if not token[0].isdigit() or before in _COMPARISONS:
            word = (_ARITHMETIC | _COMPARISONS).get(token, token)
            words += re.findall(r"[a-z0-9_]{2,20}" if token[0] == "'" else r"[a-z0-9_]+", word)[:2]
    words = [word for word in dict.fromkeys(words) if word not in _SYNTAX][:_MOST_WORDS]
    while words and words[-1] in (*_ARITHMETIC.values(), *_COMPARISONS.values()):
        words.pop()
    stem = "_".join(words if words[1:] and words[0][0].isalpha() else ["derived", *words])
    name = next(name for n in count(1) if (name := f"{stem}_{n}" if n > 1 else stem) not in taken)
    taken.add(name)
    return name

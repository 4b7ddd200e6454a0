"""Pipelines that shape their one stream."""

from sketchwood.schemas.pipeline import parse_pipeline


def shaping(settings, rest="[[streams.s.rollups]]"):
    return parse_pipeline(f'name = "p"\n[streams.s]\n{settings}\n{rest}')


def rows_of(batch, *fields):
    return list(zip(*(batch.columns[field].to_pylist() for field in fields), strict=True))

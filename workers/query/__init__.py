"""Answers SQL from a view's cells."""

from sketchwood.workers.query.statement import answer

__all__ = ["answer"]

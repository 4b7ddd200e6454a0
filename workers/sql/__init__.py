"""Answers SQL from a view's cells."""

from sketchwood.workers.sql.statement import answer

__all__ = ["answer"]

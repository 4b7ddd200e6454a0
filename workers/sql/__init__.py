"""Answers SQL from a view's cells. DuckDB runs the query, and the summaries supply its aggregates."""

from sketchwood.workers.sql.statement import answer, needs_of

__all__ = ["answer", "needs_of"]

"""A cell: the summaries of the rows in one time bucket and group."""

from sketchwood.workers.rollups.cell import Cell, CellType

__all__ = ["Cell", "CellType"]

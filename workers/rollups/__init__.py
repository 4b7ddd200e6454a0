"""Pages of cells. A cell holds the summaries of the rows in one time bucket and group."""

from sketchwood.workers.rollups.page import Page, PageType

__all__ = ["Page", "PageType"]

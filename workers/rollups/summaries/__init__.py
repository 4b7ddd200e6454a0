"""A file for each summary that a rollup can keep."""

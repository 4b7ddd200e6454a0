"""Which rows of the files given to `run` it has counted before."""

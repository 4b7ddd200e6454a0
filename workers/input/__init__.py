"""Records and files, from bytes to typed columns."""

"""What keeps single rows out of snapshots."""

FEWEST_ROWS = 10  # a mean of fewer rows, or a value that fewer share, stays in its partition

"""Global cells and models from the partitions' snapshots."""

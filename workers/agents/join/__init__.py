"""Brings rows, and their late labels, from all partitions to a learner in event-time order."""

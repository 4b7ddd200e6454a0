"""`kind = "linear"`: the global model is the weighted average of the partitions'."""

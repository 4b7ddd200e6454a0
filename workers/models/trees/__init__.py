"""The kinds `cvfdt` and `vfdt`. Their global model is an ensemble of the partitions' trees."""

"""`kind = "ski_rental"`: rent or buy for each key. Partitions share no keys, so their costs add up."""

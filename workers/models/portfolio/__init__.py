"""`kind = "portfolio"`: a portfolio for each key. Nothing merges: the global model lists them all."""

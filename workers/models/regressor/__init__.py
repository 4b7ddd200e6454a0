"""Any kind of model that has a `target`: it predicts a number, with an interval."""

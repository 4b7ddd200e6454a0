"""The kind `forest`. Its global model is an ensemble of the learners' forests."""

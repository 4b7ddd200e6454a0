"""How well a model has predicted. Each learner keeps its own scores, which are pooled when they are read."""

"""The engine, and the programs that drive it."""

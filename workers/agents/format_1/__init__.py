"""Reads state as the first release stored it, and carries it over. docs/upgrading.md describes the steps."""

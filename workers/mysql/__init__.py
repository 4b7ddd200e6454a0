"""Answers over MySQL's protocol, on mysql-mimic."""

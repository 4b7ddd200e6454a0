"""The agents on files, in one process."""

"""Versioned cells on disk and in the changelog, and the checkpoints that make them count."""

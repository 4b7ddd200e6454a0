"""Ingest, aggregate and join, and the same on files. They know no Kafka, and are given their clock."""

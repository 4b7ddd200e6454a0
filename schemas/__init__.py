"""What users write and what is stored: the pipeline file, records, snapshots and answers."""

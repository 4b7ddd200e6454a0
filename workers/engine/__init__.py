"""Update cells, checkpoint, merge. Knows nothing of Kafka, and is given its clock."""

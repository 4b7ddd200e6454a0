"""Standing queries: what a run of one gives, as records and as gauges. It knows no Kafka."""

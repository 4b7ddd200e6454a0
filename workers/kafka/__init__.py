"""The only code that imports Faust or a Kafka client."""

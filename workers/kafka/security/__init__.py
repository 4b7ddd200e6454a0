"""TLS, SASL and OAuth, from the environment to both Kafka clients."""

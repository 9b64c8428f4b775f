"""Only this package imports confluent-kafka."""

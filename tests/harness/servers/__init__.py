"""Real Kafka, Redis and S3 servers."""

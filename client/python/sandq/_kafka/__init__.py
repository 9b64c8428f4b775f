"""The transport to a cluster. Nothing else imports confluent-kafka."""

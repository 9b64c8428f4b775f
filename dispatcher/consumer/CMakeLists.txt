# The Kafka consumer: its group, its commits and its lag.
sandq_library(USES dispatcher/partition)

# Jobs from Redis, and results to Kafka.
sandq_library(USES common/member worker/executor)

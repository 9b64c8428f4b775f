# Jobs from Redis, and results to Kafka.
sandq_library(USES common/linux common/member worker/executor)

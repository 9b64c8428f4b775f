# One partition's way from Kafka into its window in Redis.
sandq_library(USES common/member)

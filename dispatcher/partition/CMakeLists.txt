# One partition's way from Kafka into Redis.
sandq_library(USES dispatcher/fetch dispatcher/flows)

# Reading one partition's records from Kafka, at any offset and within bounds.
sandq_library(USES common/member)

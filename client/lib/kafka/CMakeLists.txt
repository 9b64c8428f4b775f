# Reading and writing Kafka's records. This folder knows nothing of a client.
sandq_library(USES common/kafka)
target_include_directories(${library} PUBLIC ${PROJECT_SOURCE_DIR}/include)

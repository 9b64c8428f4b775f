# What is counted of results, and Prometheus's text format.
sandq_library(USES common/alloc common/protocol)

# What a dispatcher and a worker both do as members of a cluster: hold a lease and publish results.
sandq_library(USES common/http common/kafka common/metrics common/redis)

# session.* and cluster.status.
sandq_library(USES worker/ops/steps)

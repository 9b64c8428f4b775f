# blob.put and blob.get.
sandq_library(USES worker/ops/steps)

# A run in an interpreter that keeps its state between jobs.
sandq_library(USES worker/ops/steps)

# A run that has cases.
sandq_library(USES worker/ops/steps)

# process.*.
sandq_library(USES worker/ops/steps)

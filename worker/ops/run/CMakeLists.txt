# run and exec.
sandq_library(USES worker/ops/contexts worker/ops/endpoints worker/ops/judge worker/ops/packages)

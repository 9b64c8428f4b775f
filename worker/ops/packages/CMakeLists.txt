# install, and a job's `packages`.
sandq_library(USES worker/ops/steps worker/services/packages)

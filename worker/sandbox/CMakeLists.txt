# The worker's handle on one sandbox, which is the same on every runtime.
sandq_library(USES worker/runtime)

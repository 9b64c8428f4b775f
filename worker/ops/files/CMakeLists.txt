# file.*, mount.* and blob.*.
sandq_library(USES worker/ops/steps)

# mount.*, and the file.* operations that have no scope.
sandq_library(USES worker/ops/steps)

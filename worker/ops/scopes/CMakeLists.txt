# file.import and file.export, which move the files of a scope.
sandq_library(USES worker/ops/steps)

# Jobs from stdin, and results to stdout.
sandq_library(USES worker/executor)

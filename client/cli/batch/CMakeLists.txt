# The commands for many jobs: submit, results and bench.
sandq_library(USES client/cli/request common/protocol/validation)

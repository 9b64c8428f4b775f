# The command cp.
sandq_library(USES client/cli/request)

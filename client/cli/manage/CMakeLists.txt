# The commands cancel, session and status.
sandq_library(USES client/cli/request)

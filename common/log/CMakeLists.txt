# The programs' log.
sandq_library(USES common/protocol)

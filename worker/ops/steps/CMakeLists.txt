# The steps that several operations share.
sandq_library(USES worker/executor)

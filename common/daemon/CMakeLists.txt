# How a daemon starts.
sandq_library(USES common/alloc common/log)

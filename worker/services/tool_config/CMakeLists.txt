# Reads the settings of other tools: pip, npm and AWS's.
sandq_library(USES common/alloc common/json)

# Decides which of a partition's records go to Redis now, and remembers where the others are.
sandq_library(USES common/alloc common/protocol)

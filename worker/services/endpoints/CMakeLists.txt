# The HTTP listener that leads to sandboxes' ports.
sandq_library(USES worker/sandbox)

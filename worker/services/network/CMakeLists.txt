# The proxy that sandboxes reach a network through, and the operator's rules for it.
sandq_library(USES common/redis worker/sandbox)

# What the worker, the agent and the warm template say to each other.
sandq_library(GUEST USES common/base)

# What the agent sets up in a container that an engine made.
sandq_library(GUEST USES worker/guest/agent/usage)

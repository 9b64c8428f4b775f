# Turns a new process into one of the sandbox's user, for the agent and the warm template alike.
sandq_library(GUEST USES worker/guest/channel)

# TCP connections into and out of the sandbox, over the channel.
sandq_library(GUEST USES worker/guest/agent/processes)

# The agent's file operations.
sandq_library(GUEST USES worker/guest/confine)

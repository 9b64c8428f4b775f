# The agent's file operations.
sandq_library(GUEST USES common/linux worker/guest/confine)

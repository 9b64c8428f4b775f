# Measures processes, and holds them to their limits.
sandq_library(GUEST USES common/linux worker/guest/agent/files)

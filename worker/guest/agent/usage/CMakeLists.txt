# Measures processes, and holds them to their limits.
sandq_library(GUEST USES worker/guest/agent/files)

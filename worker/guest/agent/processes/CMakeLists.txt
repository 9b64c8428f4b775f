# Starts and stops process trees, and carries their input and output.
sandq_library(GUEST USES worker/guest/agent/usage worker/guest/startup)

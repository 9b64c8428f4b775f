# Builds a sandbox's root file system.
sandq_library(USES worker/runtime/driver)

# The languages that a worker knows, and which of them can run.
sandq_add_folders(drivers catalog toolchain_cache)
sandq_library(USES worker/services/languages/toolchain_cache)

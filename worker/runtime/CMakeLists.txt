# Opens the runtime that the settings name.
sandq_add_folders(driver native engine)
sandq_library(USES worker/runtime/engine worker/runtime/native)

# Runs tasks, and keeps sessions, policy and events. It knows no operation.
sandq_library(USES common/protocol/validation worker/services/blobs worker/services/languages worker/services/network)

# Parses a record into a job, and checks it against the shape of its operation.
sandq_library(USES common/protocol)

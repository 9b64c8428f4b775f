# Submitting and cancelling jobs, and pairing them with their results.
sandq_library(USES client/lib/batches)

# Recording batches in NS.batches, and resuming them.
sandq_library(USES client/lib/transport common/protocol/validation)

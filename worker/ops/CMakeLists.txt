# The operations, and the table of them that the executor is given.
sandq_add_folders(steps blobs files scopes processes sessions packages endpoints contexts judge run)
sandq_library(
  USES worker/ops/blobs worker/ops/files worker/ops/processes worker/ops/run worker/ops/scopes worker/ops/sessions)

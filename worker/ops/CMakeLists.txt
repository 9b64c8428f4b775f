# The operations, and the table of them that the executor is given.
sandq_add_folders(steps files processes sessions packages endpoints contexts judge run)
sandq_library(USES worker/ops/files worker/ops/processes worker/ops/run worker/ops/sessions)

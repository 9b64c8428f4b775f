# The cgroups of a worker and of its sandboxes, v1 or v2.
sandq_library(
  USES worker/runtime/driver
  EMBEDS
    native_remedy_v1 remedy_v1.txt
    native_remedy_v2 remedy_v2.txt)

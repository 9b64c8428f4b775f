# Starts and stops the templates that Python jobs are forked from.
sandq_library(
  USES common/log worker/guest/confine worker/guest/startup worker/runtime/native/cgroups worker/runtime/native/rootfs
  EMBEDS warm_library sandq-warm)

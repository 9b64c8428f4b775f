# Mounts, paths, and the files of /proc.
sandq_library(GUEST USES common/alloc)

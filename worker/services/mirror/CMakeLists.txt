# The read-only mirror of package indexes.
sandq_library(USES worker/services/network LINKS PkgConfig::XML)

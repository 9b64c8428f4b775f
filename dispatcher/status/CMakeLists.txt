# The results that a dispatcher gives by itself, and the cluster's status.
sandq_library(USES common/member)

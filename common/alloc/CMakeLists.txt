# Allocation that ends the process when memory runs out.
sandq_library(GUEST USES common/base)

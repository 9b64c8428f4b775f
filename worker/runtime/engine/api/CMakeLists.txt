# A client of the Engine API.
sandq_library(USES common/http)

# Messages, tables, raw mode and signals.
sandq_library(USES common/alloc common/json)

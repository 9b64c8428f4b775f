#include "worker/ops/handlers.h"

#define AS_DECLARATION(symbol, name, traits) extern step_fn *const symbol##_handler[];
EACH_OP(AS_DECLARATION)

#define AS_ROW(symbol, name, traits) symbol##_handler,
step_fn *const *const op_handlers[OP_COUNT] = {EACH_OP(AS_ROW)};

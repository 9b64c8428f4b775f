#include "common/protocol/ops.h"

#include <string.h>

#define AS_ROW(symbol, name, traits) {OP_ID_##symbol, traits, name},
const struct op op_table[OP_COUNT] = {EACH_OP(AS_ROW)};

const struct op *op_find(const char *name)
{
    for (size_t i = 0; name && i < OP_COUNT; i++)
        if (strcmp(op_table[i].name, name) == 0)
            return &op_table[i];
    return NULL;
}

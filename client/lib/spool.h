/* Texts that wait in a temporary file, each to be taken once. */
#pragma once

#include "common/base/buffer.h"

#include <stdint.h>

/* Zeroed is empty. */
struct spool {
    bool is_open;
    int fd;
    uint64_t size;
};

void spool_close(struct spool *spool);

int spool_put(struct spool *spool, struct slice text, uint64_t *place, struct error *error);
int spool_take(const struct spool *spool, uint64_t place, struct buffer *text, struct error *error);

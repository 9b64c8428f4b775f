/* One stream of a process on its way to a descriptor, whose reader may be slow. */
#pragma once

#include "common/json/text.h"

struct outlet {
    const char *stream;
    int fd;
    int64_t offset; /* the next to ask for */
    bool asking;
    double asked_ms;
    bool ended; /* all of it has come */
    struct buffer unwritten;
    size_t written; /* of `unwritten` */
};

/* Takes the `data` of a process.read. */
int outlet_take(struct outlet *outlet, const json_t *data, struct error *error);

/* Writes as much as goes without waiting. */
int outlet_flush(struct outlet *outlet, struct error *error);

/* Where a message's body ends. Bodies pass through unchanged, so this only counts and checks. Pure. */
#pragma once

#include "common/base/slice.h"

#include <stdint.h>

enum body_state {
    BODY_DONE,
    BODY_BAD,
    BODY_UNTIL_END, /* of the connection */
    BODY_SIZED,

    BODY_CHUNK_START,
    BODY_CHUNK_SIZE,
    BODY_CHUNK_EXTENSION,
    BODY_CHUNK_SIZE_LF,
    BODY_CHUNK_DATA,
    BODY_CHUNK_CR,
    BODY_CHUNK_LF,
    BODY_TRAILER_START,
    BODY_TRAILER,
    BODY_TRAILER_LF,
    BODY_LAST_LF,
};

/* Zeroed is no body. */
struct body {
    enum body_state state;
    uint64_t left; /* of the body, or of its chunk */
};

/* By a head's fields: `otherwise` if they do not say, and BODY_BAD if another reader might differ. */
struct body body_of(struct slice fields, enum body_state otherwise);

/* Takes the next bytes, and returns how many of them are the body's. */
size_t body_scan(struct body *body, struct slice bytes);

/* Finds where the body of an HTTP/1.x message ends. It only counts and checks bytes, and decodes nothing. */
#pragma once

#include "common/base/slice.h"

#include <stdint.h>

enum http_body_state {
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
struct http_body {
    enum http_body_state state;
    uint64_t left; /* of the body, or of its chunk */
};

/* The state is `otherwise` if the fields give no framing, and BODY_BAD if two parsers could disagree. */
struct http_body http_body_of(struct slice fields, enum http_body_state otherwise);

/* Takes the next bytes, and returns how many of them are the body's. */
size_t http_body_scan(struct http_body *body, struct slice bytes);

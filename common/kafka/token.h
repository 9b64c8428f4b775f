/* The OAUTHBEARER token in kafka-token-file. No message here quotes the token. */
#pragma once

#include "common/base/buffer.h"

#include <stdint.h>

enum {
    MAX_TOKEN_BYTES = 65536,
    PRINCIPAL_SIZE = 128,
};

/* What a JWT says of itself. Only messages use this, because the broker alone judges a token. */
struct token_claims {
    int64_t expires_ms;             /* 0 if the token does not say */
    char principal[PRINCIPAL_SIZE]; /* "unknown" if the token does not say */
};

/* Appends the token without the white space around it. It blocks. */
int token_read(struct buffer *token, const char *path, struct error *error);

struct token_claims token_claims_of(struct slice token);

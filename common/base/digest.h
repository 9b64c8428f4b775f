/* SHA-256 and random tokens, as lower-case hexadecimal text. */
#pragma once

#include "common/base/error.h"
#include "common/base/slice.h"

enum {
    SHA256_SIZE = 32,
    SHA256_TEXT_SIZE = 2 * SHA256_SIZE + 1,
    TOKEN_TEXT_SIZE = 17,
};

/* `text` has room for 2 * size + 1. */
void hex_format(const void *bytes, size_t size, char *text);

void sha256_text(struct slice bytes, char text[SHA256_TEXT_SIZE]);

/* 64 random bits: enough to tell processes and data sets apart, too few for a secret. */
int token_generate(char text[TOKEN_TEXT_SIZE], struct error *error);

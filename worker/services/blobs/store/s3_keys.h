/* One set of S3 credentials, and the formats that it comes in. No message here quotes a value. */
#pragma once

#include "common/base/buffer.h"

#include <stdint.h>

#define NEVER_EXPIRES INT64_MAX

/* Zeroed, it has no keys, and requests go unsigned. */
struct s3_keys {
    char *access_key, *secret_key;
    char *session_token; /* or NULL */
    int64_t expires_ms;  /* on the wall clock */
};

#define AUTO_S3_KEYS CLEANUP(s3_keys_release)

/* Copies the values into keys that do not expire. It refuses what a header could not carry. */
int s3_keys_make(const char *access_key, const char *secret_key, const char *session_token,
                 struct s3_keys *keys, struct error *error);

/* Parses the JSON of AWS's credential_process, or, unless `profile` is NULL, a shared credentials file. */
int s3_keys_parse(struct slice text, const char *profile, struct s3_keys *keys, struct error *error);

struct s3_keys s3_keys_copy(const struct s3_keys *keys);
void s3_keys_release(struct s3_keys *keys);
bool s3_keys_equal(const struct s3_keys *a, const struct s3_keys *b);

/* When to replace keys that were obtained at `now_ms`: five minutes before they expire, or halfway there. */
int64_t s3_keys_renewal_ms(const struct s3_keys *keys, int64_t now_ms);

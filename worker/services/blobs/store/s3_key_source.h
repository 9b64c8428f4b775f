/* Where S3 credentials come from: settings or variables, the files of those secrets, a file, or a command. */
#pragma once

#include "common/config/settings.h"
#include "worker/services/blobs/store/s3_keys.h"

#include <stdatomic.h>

enum s3_key_part {
    S3_ACCESS_KEY,
    S3_SECRET_KEY,
    S3_SESSION_TOKEN,
    S3_KEY_PART_COUNT,
};

/* It borrows from the settings and the environment. At most one of the three groups is set. */
struct s3_key_source {
    const char *values[S3_KEY_PART_COUNT];
    const char *value_files[S3_KEY_PART_COUNT]; /* each replaces its value */

    const char *file, *profile;

    const char *command;
};

int s3_key_source_choose(const struct settings *settings, struct s3_key_source *source, struct error *error);

/* Whether loading again may give other keys. */
bool s3_key_source_may_change(const struct s3_key_source *source);

/* It blocks, and fails for keys that have expired. */
int s3_key_source_load(const struct s3_key_source *source, const atomic_bool *stop, struct s3_keys *keys,
                       struct error *error);

/* Reads a regular file as the sandbox's user, and holds no more of it than it is asked to. */
#pragma once

#include "worker/sandbox/file_request.h"

struct file_reading_spec {
    const char *path;
    int64_t offset;
    int64_t length; /* or FILE_ABSENT, for all the rest */
    int64_t most;   /* if there is more than this to read, the answer is EFBIG */
    bool refuses_link;
    bool wants_digest;
    bool must_finish;

    size_t kept_bytes;
    /* Optional. Gets all the bytes if more than `kept_bytes` come. It returns false to stop the reading. */
    bool (*spill)(void *context, struct slice bytes);
};

struct file_reading {
    int number;                    /* 0 or an errno */
    struct file_metadata metadata; /* its size is at least as far as was read */
    int64_t size;                  /* of what was read */
    struct slice bytes;            /* borrowed; absent if there were more than `kept_bytes` */
    char sha256[SHA256_TEXT_SIZE];
};

typedef void file_read_fn(void *context, const struct file_reading *reading);

void sandbox_read_file(struct sandbox *sandbox, const struct file_reading_spec *spec, file_read_fn *done,
                       void *context);

/* One of the agent's file operations (see file_ops.h), as a request to a sandbox. */
#pragma once

#include "worker/guest/channel/file_ops.h"
#include "worker/guest/channel/messages.h"
#include "worker/sandbox/sandbox.h"

struct file_request {
    const char *const *arguments; /* the verb first; NULL-terminated */
    bool is_for_bundle;
    bool must_finish; /* sandbox_cancel() leaves it alone */
    struct slice input;
    const struct input_file *input_file;
    int64_t moved_bytes; /* about how many it reads or writes, which extends its timeout */

    size_t max_answer;
    /* Gets what comes after `max_answer`. Without it, or once it returns false, the operation is stopped. */
    bool (*overflow)(void *context, struct slice bytes);
    /* Optional. Runs last, also where the sandbox is destroyed first. */
    void (*release)(void *context);
};

struct file_answer {
    int number;         /* 0 or an errno, which is ECANCELED if it was stopped */
    bool is_cut;        /* it was stopped for too long an answer */
    struct slice bytes; /* borrowed, and not to be trusted */
};

typedef void file_answered_fn(void *context, const struct file_answer *answer);

void sandbox_file_request(struct sandbox *sandbox, const struct file_request *request,
                          file_answered_fn *answered, void *context);

struct file_entry {
    struct file_metadata metadata;
    const char *name, *target;
};

/* These take from the front of an answer, and are false if it does not have that much. */
bool file_take_metadata(struct slice *answer, struct file_metadata *metadata);
bool file_take_entry(struct slice *answer, struct file_entry *entry);

enum {
    FILE_NUMBER_SIZE = 24,
    FILE_ABSENT = -1,
};

const char *file_format_number(int64_t number, char text[FILE_NUMBER_SIZE]);

/* Formats an argument, which lasts to the end of the enclosing block. */
#define FILE_NUMBER(number) file_format_number(number, (char[FILE_NUMBER_SIZE]){0})
#define FILE_ARGUMENTS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct subprocess_start file_subprocess_start(enum subprocess_kind kind, int64_t timeout_ms);

/* 0 if the subprocess did all of its work. */
int file_subprocess_errno(const struct subprocess_end *end);

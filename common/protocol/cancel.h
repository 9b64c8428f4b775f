/*
 * Which jobs a cancel is for. A job's tag is "TENANT BATCH ID ", with each word percent-encoded. A cancel's
 * pattern is a tag and an offset, with * for any word that it leaves open.
 */
#pragma once

#include "common/protocol/result.h"

struct cancel {
    struct buffer pattern;
    const char *topic; /* of its `target_source`, borrowed from the job; or NULL */
    int32_t partition;
};

#define AUTO_CANCEL CLEANUP(cancel_release)

void cancel_read(const struct job *job, struct cancel *cancel);
void cancel_release(struct cancel *cancel);

/* Appends nothing for an operation that has its effect as it is read, and so cannot be cancelled. */
void cancel_append_tag(struct buffer *tag, const struct job *job);

typedef bool cancel_pattern_fn(const void *context, const char *pattern);

/* Whether `test` is true of any pattern that fits the job. `tag` may be NULL. */
bool cancel_any_pattern(const char *tag, int64_t offset, cancel_pattern_fn *test, const void *context);

bool cancel_matches(const struct cancel *cancel, const char *tag, const struct source *source);

struct cancel_tally {
    int64_t running, queued, unread;
    int64_t exceeded_bound; /* 0, or the bound on cancels of unread records that refused this one */
};

/* Reads the four numbers as the Redis scripts write them. */
struct cancel_tally cancel_tally_parse(const char *text);

void cancel_report(const struct cancel_tally *tally, struct result *result);

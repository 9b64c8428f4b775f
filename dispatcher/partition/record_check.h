/* Validates a record before it is admitted, and prepares what Redis needs to know of it. */
#pragma once

#include "common/redis/admission.h"

struct checked_record {
    struct job job;
    struct buffer needs, tag;
    struct buffer outcome; /* of a rejected record */
    bool is_good;
};

void record_check(const struct settings *settings, const struct stored_record *record,
                  struct checked_record *checked);

/* Rejects a record that cannot be decompressed, of which only the source is known. */
void record_reject_unreadable(const struct settings *settings, const struct stored_record *record,
                              struct checked_record *checked);

void checked_record_release(struct checked_record *checked);

bool reply_topic_is_allowed(const struct settings *settings, const char *topic);

/* Judges a record at the door, and makes it ready for Redis. */
#pragma once

#include "common/redis/admission.h"

struct screened {
    struct job job;
    struct buffer needs, tag;
    struct buffer outcome; /* of a record that is refused */
    bool is_good;
};

void screen_record(const struct settings *settings, const struct stored_record *record,
                   struct screened *screened);

/* Refuses a record that cannot be decompressed, of which only the source is known. */
void screen_unreadable(const struct settings *settings, const struct stored_record *record,
                       struct screened *screened);

void screened_release(struct screened *screened);

bool reply_topic_is_allowed(const struct settings *settings, const char *topic);

/* A session's key among all tenants: TENANT/SESSION, percent-encoded so that it is safe in Redis and logs. */
#pragma once

#include "common/protocol/job.h"

enum {
    ESCAPED_LABEL_SIZE = 3 * 256 + 1,
    SESSION_KEY_SIZE = 2 * ESCAPED_LABEL_SIZE,
};

/* Percent-encodes up to 256 bytes. */
void label_escape(struct slice label, char escaped[ESCAPED_LABEL_SIZE]);

/* Writes TENANT/SCOPE in the same way. Returns false, and writes nothing, for a job that has no scope. */
bool scope_key_of(const struct job *job, char key[SESSION_KEY_SIZE]);

/* For a job with no session, this writes the prefix that its tenant's keys share. */
void session_key_of(const struct job *job, char key[SESSION_KEY_SIZE]);

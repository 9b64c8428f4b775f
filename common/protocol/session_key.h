/* The name of a session among all tenants': TENANT/SESSION, percent-encoded, so it is safe in any key or log.
 */
#pragma once

#include "common/protocol/job.h"

enum {
    ESCAPED_LABEL_SIZE = 3 * 256 + 1,
    SESSION_KEY_SIZE = 2 * ESCAPED_LABEL_SIZE,
};

/* Percent-encodes up to 256 bytes. */
void label_escape(struct slice label, char escaped[ESCAPED_LABEL_SIZE]);

/* Likewise TENANT/SCOPE. False, and nothing is written, for a job that has no scope. */
bool scope_key_of(const struct job *job, char key[SESSION_KEY_SIZE]);

/* For a job with no session, the start that its tenant's keys share. */
void session_key_of(const struct job *job, char key[SESSION_KEY_SIZE]);

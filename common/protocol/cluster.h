/* The data of session.list and cluster.status, which both a dispatcher and a local worker give. */
#pragma once

#include "common/protocol/job.h"

/* One page of session.list. */
struct session_page {
    size_t room;
    size_t limit;
    json_t *sessions;
    json_t *cursor;
    bool has_more;
};

size_t session_page_limit(const struct job *job);
struct session_page session_page_start(const struct job *job, size_t max_record_bytes);

/* Takes `description`. Add in the order of the keys, starting past the job's cursor. */
void session_page_add(struct session_page *page, const char *key, json_t *description);

/* Returns the result's `data`, and releases the page. */
json_t *session_page_finish(struct session_page *page);

/* Sets a description's `state` and `expires_at` for a session that has a job at `now_ms`. */
void session_description_mark_busy(json_t *description, int64_t now_ms);

/* The result's `data`, from the workers' descriptions of themselves. Takes `workers`. The key may be NULL. */
json_t *cluster_status_data(json_t *workers, const char *required_reuse_key, size_t max_record_bytes);

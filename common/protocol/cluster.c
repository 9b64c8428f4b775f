#include "common/protocol/cluster.h"

#include "common/json/text.h"

#include <sys/param.h>

enum {
    DEFAULT_PAGE = 100,
    ECHOED_BYTES = 48 * 1024, /* the most that a result takes around its data */
};

size_t session_page_limit(const struct job *job)
{
    return (size_t)job_int64(job, "limit", DEFAULT_PAGE);
}

struct session_page session_page_start(const struct job *job, size_t max_record_bytes)
{
    return (struct session_page){
        .room = max_record_bytes - ECHOED_BYTES,
        .limit = session_page_limit(job),
        .sessions = json_array(),
    };
}

void session_page_add(struct session_page *page, const char *key, json_t *description)
{
    size_t size = json_text_size(description) + 1;
    if (page->has_more || json_array_size(page->sessions) == page->limit || size > page->room) {
        page->has_more = true;
        json_decref(description);
        return;
    }
    page->room -= size;
    json_array_append_new(page->sessions, description);
    json_decref(page->cursor);
    const char *slash = strchr(key, '/');
    page->cursor = json_string(slash ? slash + 1 : key);
}

json_t *session_page_finish(struct session_page *page)
{
    AUTO_JSON json_t *cursor = TAKE_PTR(page->cursor);
    return json_pack("{so sO*}", "sessions", TAKE_PTR(page->sessions), "cursor",
                     page->has_more ? cursor : NULL);
}

void session_description_mark_busy(json_t *description, int64_t now_ms)
{
    json_object_set_new(description, "state", json_string("busy"));
    json_t *ttl = json_object_get(description, "ttl_ms");
    if (json_is_integer(ttl))
        json_object_set_new(description, "expires_at", timestamp_to_json(now_ms + json_integer_value(ttl)));
}

static bool is_healthy(const json_t *worker)
{
    return json_is_true(json_member(json_member(worker, "runtime"), "healthy"));
}

json_t *cluster_status_data(json_t *workers, const char *required_reuse_key, size_t max_record_bytes)
{
    AUTO_JSON json_t *all = workers;
    json_t *listed = json_array(), *worker;
    json_int_t limit = 0, used = 0, remaining = 0;
    size_t healthy = 0, draining = 0, size = 0, i;
    json_array_foreach (all, i, worker) {
        json_t *sessions = json_member(worker, "sessions");
        int64_t own_limit = json_int64(json_member(sessions, "limit"), 0);
        int64_t own_used = json_int64(json_member(sessions, "used"), 0);
        limit += own_limit;
        used += own_used;
        if (json_is_true(json_member(worker, "draining"))) {
            draining++;
        } else if (is_healthy(worker)) {
            healthy++;
            remaining += MAX(own_limit - own_used, 0);
        }
        size += json_text_size(worker) + 1;
        if (size <= max_record_bytes - ECHOED_BYTES)
            json_array_append(listed, worker);
    }

    const char *reason = healthy > 0                       ? NULL
                         : json_array_size(all) > draining ? "no worker has a healthy runtime"
                         : draining > 0                    ? "every worker is draining"
                                                           : "no worker is alive";
    bool truncated = json_array_size(listed) < json_array_size(all);
    return json_pack("{sb ss? s{sI sI sI} ss? so so*}", "available", healthy > 0, "reason", reason,
                     "capacity", "limit", limit, "used", used, "remaining", remaining, "required_reuse_key",
                     required_reuse_key, "workers", listed, "workers_truncated",
                     truncated ? json_true() : NULL);
}

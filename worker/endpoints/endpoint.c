/* A session's endpoints. */
#include "common/base/alloc.h"
#include "common/base/digest.h"
#include "worker/endpoints/internal.h"
#include "worker/executor/session.h"

enum {
    MAX_SESSION_ENDPOINTS = 64,
};

_Static_assert(ENDPOINT_TOKEN_LENGTH == 2 * (TOKEN_TEXT_SIZE - 1), "a secret takes two random tokens");

static void destroy(struct endpoint *endpoint)
{
    while (!TAILQ_EMPTY(&endpoint->clients))
        client_destroy(TAILQ_FIRST(&endpoint->clients));
    map_remove(&endpoint->set->session->executor->endpoints->by_label, &endpoint->entry);
    LIST_REMOVE(endpoint, link);
    endpoint->set->count--;
    free(endpoint);
}

static void release_set(void *part)
{
    struct endpoint_set *set = part;
    for (struct endpoint *next = LIST_FIRST(&set->members), *endpoint; (endpoint = next);) {
        next = LIST_NEXT(endpoint, link);
        destroy(endpoint);
    }
}

static const struct session_part_kind set_kind = {sizeof(struct endpoint_set), release_set};

static struct endpoint *find(const struct session *session, uint16_t port)
{
    const struct endpoint_set *set = session_find_part(session, &set_kind);
    struct endpoint *endpoint = set ? LIST_FIRST(&set->members) : NULL;
    while (endpoint && endpoint->port != port)
        endpoint = LIST_NEXT(endpoint, link);
    return endpoint;
}

static struct endpoint *create(struct session *session, uint16_t port, struct problem *problem)
{
    struct endpoint_set *set = session_part(session, &set_kind);
    set->session = session;
    if (set->count == MAX_SESSION_ENDPOINTS) {
        problem_set(problem, PROBLEM_LIMIT_EXCEEDED, "port", "a session has at most %d endpoints open",
                    MAX_SESSION_ENDPOINTS);
        return NULL;
    }
    AUTO_FREE struct endpoint *endpoint = NEW(struct endpoint);
    struct error error;
    if (token_generate(endpoint->token, &error) < 0 ||
        token_generate(endpoint->token + ENDPOINT_TOKEN_LENGTH / 2, &error) < 0) {
        problem_set(problem, PROBLEM_INTERNAL, NULL, "%s", error.message);
        return NULL;
    }
    endpoint->set = set;
    endpoint->port = port;
    site_label_of(slice_of(endpoint->token), endpoint->label);
    TAILQ_INIT(&endpoint->clients);
    alloc_require(
        map_insert(&session->executor->endpoints->by_label, &endpoint->entry, endpoint->label, endpoint));
    LIST_INSERT_HEAD(&set->members, endpoint, link);
    set->count++;
    return TAKE_PTR(endpoint);
}

json_t *endpoint_open(struct session *session, uint16_t port, struct problem *problem)
{
    const struct endpoint *endpoint = find(session, port);
    if (!endpoint && !(endpoint = create(session, port, problem)))
        return NULL;
    const struct site *site = &session->executor->endpoints->site;
    AUTO_BUFFER struct buffer url = {0};
    site_append_origin(site, endpoint->token, &url);
    site_append_prefix(site, endpoint->token, &url);
    buffer_append_text(&url, "/");
    return alloc_checked(json_string(url.data));
}

bool endpoint_close(struct session *session, uint16_t port)
{
    struct endpoint *endpoint = find(session, port);
    bool was_open = endpoint;
    if (was_open)
        destroy(endpoint);
    return was_open;
}

/* A session's endpoints. */
#include "common/alloc/alloc.h"
#include "common/base/digest.h"
#include "worker/services/endpoints/internal.h"

enum {
    MAX_SESSION_ENDPOINTS = 64,
};

_Static_assert(ENDPOINT_TOKEN_LENGTH == 2 * (TOKEN_TEXT_SIZE - 1), "a secret takes two random tokens");

static void destroy(struct endpoint *endpoint)
{
    while (!TAILQ_EMPTY(&endpoint->clients))
        client_destroy(TAILQ_FIRST(&endpoint->clients));
    map_remove(&endpoint->set->endpoints->by_label, &endpoint->entry);
    LIST_REMOVE(endpoint, link);
    endpoint->set->count--;
    free(endpoint);
}

void endpoint_set_release(struct endpoint_set *set)
{
    for (struct endpoint *next = LIST_FIRST(&set->members), *endpoint; (endpoint = next);) {
        next = LIST_NEXT(endpoint, link);
        destroy(endpoint);
    }
}

static struct endpoint *find(const struct endpoint_set *set, uint16_t port)
{
    struct endpoint *endpoint = LIST_FIRST(&set->members);
    while (endpoint && endpoint->port != port)
        endpoint = LIST_NEXT(endpoint, link);
    return endpoint;
}

static struct endpoint *create(struct endpoint_set *set, uint16_t port, struct problem *problem)
{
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
    alloc_require(map_insert(&set->endpoints->by_label, &endpoint->entry, endpoint->label, endpoint));
    LIST_INSERT_HEAD(&set->members, endpoint, link);
    set->count++;
    return TAKE_PTR(endpoint);
}

json_t *endpoint_open(struct endpoint_set *set, uint16_t port, struct problem *problem)
{
    const struct endpoint *endpoint = find(set, port);
    if (!endpoint && !(endpoint = create(set, port, problem)))
        return NULL;
    const struct site *site = &set->endpoints->site;
    AUTO_BUFFER struct buffer url = {0};
    site_append_origin(site, endpoint->token, &url);
    site_append_prefix(site, endpoint->token, &url);
    buffer_append_text(&url, "/");
    return alloc_checked(json_string(url.data));
}

bool endpoint_close(struct endpoint_set *set, uint16_t port)
{
    struct endpoint *endpoint = find(set, port);
    bool was_open = endpoint;
    if (was_open)
        destroy(endpoint);
    return was_open;
}

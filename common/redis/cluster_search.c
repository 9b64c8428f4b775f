/*
 * A search has two phases. The first asks nodes for the absent key, and follows MOVED, until one answers for
 * the slot. The second asks the other masters whether they have keys in that slot. They do after a move that
 * was broken off, or whose source failed over, and the slot's owner then no longer answers ASK.
 */
#include "common/redis/cluster_search.h"

#include "common/alloc/alloc.h"
#include "common/redis/cluster_nodes.h"
#include "common/redis/link.h"

enum {
    NEXT_NODE_MS = 250,      /* how long a slow node keeps the next one from being asked */
    MAX_ANSWERS = 3,         /* from nodes that cannot lead to the slot; a cluster that is down has many */
    MAX_REPEATS = 16,        /* enough to outlast a silent node; slow nodes must not keep a search going */
    LONGEST_COUNT_MS = 2000, /* a master that cannot be reached must not stop the owner's use */
    MAX_NODES = 1024,        /* Redis recommends at most 1,000 */
};

enum search_phase {
    PHASE_IDLE,
    PHASE_FINDING_OWNER,
    PHASE_COUNTING_KEYS,
};

struct endpoint_list {
    struct redis_endpoint *items;
    size_t count;
};

struct probe {
    struct cluster_search *search;
    struct redis_link *link;
    struct redis_endpoint node;

    /* What the node has answered. */
    struct redis_endpoint redirect;
    int64_t slot, key_count;
    char *nodes; /* NULL unless it serves the slot */
};

struct cluster_search {
    const struct redis_address *address;
    const struct discovery_hooks *hooks;
    void *context;
    char *key;
    struct probe probes[MAX_PROBES];
    struct trigger *ask_next, *ask_again, *stop_counting;

    /* These outlast a search, so that the cluster is found after all its seeds have been replaced. */
    struct redis_endpoint owner;
    struct endpoint_list known;
    size_t rounds;

    enum search_phase phase;
    struct endpoint_list queue;
    size_t asked, answers, repeats;
    int64_t slot;
    struct buffer reasons;
    bool has_reached_cluster, all_are_wrong_kind;
};

static size_t index_of(const struct endpoint_list *list, const struct redis_endpoint *endpoint)
{
    size_t index = 0;
    while (index < list->count && !redis_endpoint_equal(&list->items[index], endpoint))
        index++;
    return index;
}

static void add_once(struct endpoint_list *list, const struct redis_endpoint *endpoint)
{
    if (list->count == MAX_NODES || index_of(list, endpoint) < list->count)
        return;
    list->items = alloc_checked(reallocarray(list->items, list->count + 1, sizeof *list->items));
    list->items[list->count++] = *endpoint;
}

static void enter_phase(struct cluster_search *search, enum search_phase phase)
{
    for (size_t i = 0; i < MAX_PROBES; i++)
        redis_link_close(search->probes[i].link);
    trigger_cancel(search->ask_next);
    trigger_cancel(search->ask_again);
    trigger_cancel(search->stop_counting);
    search->phase = phase;
    search->queue.count = search->asked = 0;
}

static void succeed(void *context)
{
    struct cluster_search *search = context;
    enter_phase(search, PHASE_IDLE);
    search->hooks->found(search->context, &search->owner);
}

static void give_up(struct cluster_search *search, const struct error *reason)
{
    enter_phase(search, PHASE_IDLE);
    search->hooks->failed(search->context, reason);
}

/* A probe's questions. It makes its own link fail when it has its answer, and on_closed() goes on. */

static void on_ignored(UNUSED void *context, UNUSED const redisReply *reply)
{
}

static void on_slot(void *context, const redisReply *reply)
{
    struct probe *probe = context;
    probe->slot = reply && reply->type == REDIS_REPLY_INTEGER ? reply->integer : -1;
}

static void on_nodes(void *context, const redisReply *reply)
{
    struct probe *probe = context;
    if (reply)
        probe->nodes = alloc_string(reply->type == REDIS_REPLY_ERROR ? "" : reply_string(reply));
    redis_link_fail(probe->link, ECANCELED, "it has answered");
}

static void on_key_count(void *context, const redisReply *reply)
{
    struct probe *probe = context;
    probe->key_count = reply && reply->type == REDIS_REPLY_INTEGER ? reply->integer : 0;
    redis_link_fail(probe->link, ECANCELED, "it has answered");
}

static void on_opened(void *context)
{
    struct probe *probe = context;
    const struct cluster_search *search = probe->search;
    if (search->phase == PHASE_COUNTING_KEYS) {
        redis_link_send(probe->link,
                        ARGS(ARG_TEXT("CLUSTER"), ARG_TEXT("COUNTKEYSINSLOT"), ARG_NUMBER(search->slot)),
                        on_key_count, probe);
        return;
    }
    redis_link_send(probe->link, ARGS(ARG_TEXT("CLUSTER"), ARG_TEXT("KEYSLOT"), ARG_TEXT(search->key)),
                    on_slot, probe);
    redis_link_send(probe->link, ARGS(ARG_TEXT("EXISTS"), ARG_TEXT(search->key)), on_ignored, NULL);
    redis_link_send(probe->link, ARGS(ARG_TEXT("CLUSTER"), ARG_TEXT("NODES")), on_nodes, probe);
}

/* A managed server or an ACL may refuse the CLUSTER commands, and the slot's owner is found without them. */
static void on_refused(void *context, const char *error)
{
    struct probe *probe = context;
    bool is_unknown = text_starts_with(error, "ERR unknown");
    if (strstr(error, "cluster support disabled"))
        redis_link_fail(probe->link, EINVAL, "it is not a node of a Redis Cluster, so it needs redis://");
    else if (is_unknown && strstr(error, "EXISTS"))
        redis_link_fail(probe->link, EINVAL,
                        "it is a Sentinel, which needs redis+sentinel://HOST:PORT/MASTER");
    else if (cluster_redirect_parse(error, &probe->node, &probe->redirect))
        redis_link_fail(probe->link, EREMOTE, "it names %s", probe->redirect.label);
    else if (text_starts_with(error, "ASK ") || text_starts_with(error, "TRYAGAIN"))
        redis_link_fail(probe->link, EINPROGRESS, SLOT_IS_MOVING);
    else if (text_starts_with(error, "CLUSTERDOWN"))
        redis_link_fail(probe->link, EREMOTE, "%s", error);
    else if (!is_unknown && !(text_starts_with(error, "NOPERM") && strstr(error, "'cluster")))
        redis_link_fail_with(probe->link, error);
}

/* The search. */

static void ask_next(void *context)
{
    struct cluster_search *search = context;
    bool is_counting = search->phase == PHASE_COUNTING_KEYS, may_ask = true, is_waiting = false;
    for (struct probe *probe = search->probes; probe < search->probes + MAX_PROBES; probe++) {
        if (may_ask && search->asked < search->queue.count && redis_link_is_closed(probe->link)) {
            free(probe->nodes);
            *probe = (struct probe){search, probe->link, .node = search->queue.items[search->asked++]};
            redis_link_open(probe->link, &probe->node, &search->address->login);
            may_ask = is_counting;
            trigger_after(search->ask_next, NEXT_NODE_MS);
        }
        is_waiting |= !redis_link_is_closed(probe->link);
    }
    if (!is_waiting && is_counting) {
        succeed(search);
    } else if (!is_waiting) {
        struct error reason;
        alloc_require(!search->reasons.failed);
        int number = search->has_reached_cluster  ? EAGAIN
                     : search->all_are_wrong_kind ? EINVAL
                                                  : EHOSTUNREACH;
        error_set(&reason, number, "no node serves the namespace's hash slot: %s", search->reasons.data);
        give_up(search, &reason);
    } else if (!is_counting && search->has_reached_cluster && search->asked == search->queue.count &&
               search->repeats < MAX_REPEATS) {
        trigger_after_at_most(search->ask_again, NEXT_NODE_MS);
    }
}

/* Each round starts at another seed, so that the same few nodes cannot end them all. */
static void queue_all_nodes(struct cluster_search *search)
{
    const struct redis_address *address = search->address;
    for (size_t i = 0; i < address->seed_count; i++)
        add_once(&search->queue, &address->seeds[(search->rounds + i) % address->seed_count]);
    for (size_t i = 0; i < search->known.count; i++)
        add_once(&search->queue, &search->known.items[i]);
    search->rounds++;
    search->answers = 0;
    trigger_soon(search->ask_next);
}

/* A frozen owner may be replaced while its probe waits, and every daemon must notice within a lease. */
static void ask_again(void *context)
{
    struct cluster_search *search = context;
    search->queue.count = 0;
    for (size_t i = 0; i < MAX_PROBES; i++)
        if (!redis_link_is_closed(search->probes[i].link))
            add_once(&search->queue, &search->probes[i].node);
    search->asked = search->queue.count;
    search->repeats++;
    buffer_release(&search->reasons);
    queue_all_nodes(search);
}

/* The other nodes are reached as the owner was, by name or by IP address. */
static void count_keys_elsewhere(struct cluster_search *search, const struct probe *owner)
{
    enter_phase(search, PHASE_COUNTING_KEYS);
    search->owner = owner->node;
    search->slot = owner->slot;
    search->known.count = 0;
    struct cluster_node node;
    for (const char *text = owner->nodes; cluster_node_next(&text, &node);) {
        const struct redis_endpoint *endpoint =
            redis_endpoint_is_numeric(&search->owner) ? &node.by_ip : &node.by_name;
        search->hooks->server_seen(search->context, &node.by_ip);
        if (!node.is_failing && search->known.count < MAX_SEEDS)
            add_once(&search->known, endpoint);
        if (node.is_master && !node.is_myself && !node.is_failing && search->slot >= 0)
            add_once(&search->queue, endpoint);
    }
    trigger_after(search->stop_counting, LONGEST_COUNT_MS);
}

static void note_failure(struct cluster_search *search, const struct probe *probe, const struct error *reason)
{
    buffer_printf(&search->reasons, "%s%s: %s", search->reasons.size ? "; " : "", probe->node.label,
                  reason->message);
    search->all_are_wrong_kind &= reason->number == EINVAL;
    search->has_reached_cluster |= reason->number == EREMOTE;
    struct endpoint_list *queue = &search->queue;
    if (probe->redirect.port != 0 && index_of(queue, &probe->redirect) >= search->asked) {
        add_once(queue, &probe->redirect);
        size_t index = index_of(queue, &probe->redirect);
        if (index < queue->count) {
            queue->items[index] = queue->items[search->asked];
            queue->items[search->asked] = probe->redirect;
        }
    } else if (reason->number == EREMOTE && ++search->answers >= MAX_ANSWERS) {
        queue->count = search->asked;
    }
}

static void on_closed(void *context, const struct error *reason)
{
    struct probe *probe = context;
    struct cluster_search *search = probe->search;
    struct error failure;
    if (probe->key_count > 0) {
        error_set(
            &failure, EAGAIN,
            "hash slot %d, the namespace's, belongs to %s but has keys on %s; if no resharding is under "
            "way, run `redis-cli --cluster fix`",
            (int)search->slot, search->owner.label, probe->node.label);
        give_up(search, &failure);
        return;
    }
    if (reason->number == EINPROGRESS) {
        search->owner = probe->node;
        error_set(&failure, EAGAIN, "%s: %s", probe->node.label, reason->message);
        give_up(search, &failure);
        return;
    }
    if (probe->nodes)
        count_keys_elsewhere(search, probe);
    else if (search->phase == PHASE_FINDING_OWNER)
        note_failure(search, probe, reason);
    ask_next(search);
}

void cluster_search_start(struct cluster_search *search)
{
    enter_phase(search, PHASE_FINDING_OWNER);
    if (search->owner.port != 0)
        add_once(&search->queue, &search->owner);
    search->repeats = 0;
    search->has_reached_cluster = false;
    search->all_are_wrong_kind = true;
    buffer_release(&search->reasons);
    queue_all_nodes(search);
}

struct cluster_search *cluster_search_new(struct event_base *base, const struct redis_address *address,
                                          const struct discovery_hooks *hooks, void *context)
{
    static const struct redis_link_hooks link_hooks = {on_opened, on_closed, .refused = on_refused};
    struct cluster_search *search = NEW(struct cluster_search);
    *search = (struct cluster_search){address, hooks, context,
                                      .key = alloc_printf("%s" ABSENT_KEY, address->prefix)};
    search->ask_next = trigger_new(base, ask_next, search);
    search->ask_again = trigger_new(base, ask_again, search);
    search->stop_counting = trigger_new(base, succeed, search);
    for (struct probe *probe = search->probes; probe < search->probes + MAX_PROBES; probe++)
        *probe = (struct probe){search, .link = redis_link_new(base, address, &link_hooks, probe)};
    return search;
}

void cluster_search_destroy(struct cluster_search *search)
{
    if (!search)
        return;
    for (size_t i = 0; i < MAX_PROBES; i++) {
        redis_link_destroy(search->probes[i].link);
        free(search->probes[i].nodes);
    }
    trigger_destroy(search->ask_next);
    trigger_destroy(search->ask_again);
    trigger_destroy(search->stop_counting);
    buffer_release(&search->reasons);
    free(search->known.items);
    free(search->queue.items);
    free(search->key);
    free(search);
}

#include "worker/executor/descriptor_budget.h"

#include "common/base/cleanup.h"
#include "common/linux/descriptor_count.h"
#include "common/log/log.h"
#include "common/redis/connection.h"
#include "worker/runtime/runtime.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    /* For the loop, the listeners, the runtime, probes of languages, Redis and Kafka. */
    LEAST_RESERVE = 56,
    RESERVE_DIVISOR = 16, /* each Kafka broker takes three, so the reserve grows with the limit */
    MOST_COUNTED = 4096,  /* above this limit, what the worker inherited is left to the reserve */

    SLOT_SANDBOXES = 2, /* the job's and its checker's */
    SLOT_FILES = 6,     /* input, expected output and spools, and the far end of a new sandbox's channel */
    LOOKUP_DESCRIPTORS = 3,   /* the thread's eventfd, and the sockets of getaddrinfo() */
    TRANSFER_DESCRIPTORS = 8, /* the thread's eventfd, a file, and the sockets of libcurl and its resolver */

    /* The native helper has the same limit to itself, and holds no descriptor for a finished sandbox. */
    HELPER_RESERVE = 96,
    TEMPLATE_DESCRIPTORS = 3,
};

struct descriptor_use {
    int64_t *count;
    int64_t cost;   /* descriptors for one */
    int64_t weight; /* its part of the descriptors, when there are too few for all that is wanted */
    int64_t least, wanted;
};

/* Gives each use `level` descriptors for each unit of its weight. Returns how many that takes in all. */
static int64_t fill_to(const struct descriptor_use *uses, size_t count, int64_t level)
{
    int64_t total = 0;
    for (const struct descriptor_use *use = uses; use < uses + count; use++) {
        *use->count = MIN(MAX(level * use->weight / use->cost, use->least), use->wanted);
        total += *use->count * use->cost;
    }
    return total;
}

static int64_t wanted_if(bool is_used, enum descriptor_share share)
{
    return is_used ? descriptor_share_size(share) : 0;
}

int64_t descriptor_budget_plan(const struct settings *settings, int64_t available,
                               struct descriptor_budget *budget)
{
    int64_t sandbox = runtime_sandbox_descriptors(settings);
    bool connects = settings->network != NETWORK_NONE || settings->allow_install;
    bool fetches = settings->fetch_host.count > 0;
    bool transfers = fetches || settings->blobs || settings->own_blobs;
    struct descriptor_budget made;
    int64_t *shares = made.shares;
    const struct descriptor_use uses[] = {
        {&made.slots, SLOT_SANDBOXES * sandbox + SLOT_FILES, 5, 1, settings->slots},
        {&made.sessions, sandbox, 7, 1, settings->max_sessions},
        {&made.spares, sandbox, 1, 0, settings->prewarm},
        {&shares[SHARE_HTTP], 1, 1, 4, wanted_if(settings->http, SHARE_HTTP)},
        {&shares[SHARE_ENDPOINTS], 1, 3, 8, wanted_if(settings->endpoints, SHARE_ENDPOINTS)},
        {&shares[SHARE_OUTBOUND], 1, 3, 8, wanted_if(connects, SHARE_OUTBOUND)},
        {&shares[SHARE_LOOKUPS], LOOKUP_DESCRIPTORS, 1, 1, wanted_if(connects || fetches, SHARE_LOOKUPS)},
        {&shares[SHARE_TRANSFERS], TRANSFER_DESCRIPTORS, 2, 2, wanted_if(transfers, SHARE_TRANSFERS)},
    };
    int64_t least = fill_to(uses, LENGTH_OF(uses), 0);
    if (least > available)
        return least;

    int64_t fitting = 0;
    for (int64_t too_high = available + 1; too_high - fitting > 1;) {
        int64_t level = (fitting + too_high) / 2;
        if (fill_to(uses, LENGTH_OF(uses), level) <= available)
            fitting = level;
        else
            too_high = level;
    }
    fill_to(uses, LENGTH_OF(uses), fitting);
    *budget = made;
    return least;
}

/* Lowering a default is no warning, which `sandq --local` would print on the user's terminal. */
static void lower(const struct settings *settings, const char *name, int64_t *value, int64_t most,
                  int64_t limit)
{
    if (most < *value)
        log_write(settings_was_given(settings, name) ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO,
                  "--%s is lowered from %" PRId64 " to %" PRId64 ", to fit the limit of %" PRId64
                  " file descriptors (ulimit -n)",
                  name, *value, most, limit);
    *value = most;
}

int descriptor_budget_apply(struct settings *settings, struct error *error)
{
    int64_t limit = descriptors_raise_limit();
    int64_t inherited = limit > MOST_COUNTED ? 0 : limit - descriptor_count_free(limit);
    int64_t reserve = inherited + MAX(LEAST_RESERVE, limit / RESERVE_DIVISOR) +
                      redis_connection_extra_descriptors(settings->redis);
    struct descriptor_budget budget = {0};
    int64_t least = reserve + descriptor_budget_plan(settings, limit - reserve, &budget);
    if (least > limit)
        return error_set(error, EMFILE,
                         "with these settings a worker needs %" PRId64
                         " file descriptors, and its limit is %" PRId64 " (ulimit -n)",
                         least, limit);

    lower(settings, "slots", &settings->slots, budget.slots, limit);
    lower(settings, "max-sessions", &settings->max_sessions, budget.sessions, limit);
    lower(settings, "prewarm", &settings->prewarm, budget.spares, limit);
    int64_t templates = MAX((limit - HELPER_RESERVE) / TEMPLATE_DESCRIPTORS, 1);
    lower(settings, "warm-templates", &settings->warm_templates, MIN(settings->warm_templates, templates),
          limit);
    for (int share = 0; share < SHARE_COUNT; share++)
        descriptor_share_lower(share, budget.shares[share]);
    return 0;
}

#include "worker/sandbox/memory_watch.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "worker/sandbox/memory_policy.h"
#include "worker/sandbox/usage.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

enum {
    SHORTEST_MS = 2,
    LONGEST_MS = 1000,
    /* Close to the bound, the interval grows to these while nothing changes. */
    STEADY_MS = 100,
    STEADY_BESIDE_A_JOB_MS = 20,
    REST_PER_CHECK = 4,   /* in multiples of the check's duration */
    REST_PER_SURVEY = 20, /* the same for a check that measures the sandboxes with background processes too */
    STEADY_BYTES = 256 << 10,
};

struct memory_watch {
    struct runtime *runtime;
    loop_fn *changed;
    void *context;
    int64_t cores;

    struct trigger *timer;
    double due_ms; /* INFINITY while the timer is off */
    double checked_ms, survey_due_ms;
    int64_t safe_ms;     /* the interval that the room allows */
    int64_t patience_ms; /* the interval that steady use allows */

    struct memory_state state;
    bool is_short, is_full;
    double full_since_ms, evicted_ms;
    uint64_t evictions;

    bool is_restraining;
    char restrained[SHA256_TEXT_SIZE];
    int64_t others_bytes; /* of the other tenants, when that limit was set */
};

struct memory_reading {
    struct runtime_memory runtime;
    struct memory_state state;
    int64_t agents_bytes;
    bool has_request, has_process;
};

static struct memory_reading read_memory(struct runtime *runtime)
{
    struct memory_reading reading = {0};
    runtime->driver->measure_memory(runtime, &reading.runtime);
    struct memory_state *state = &reading.state;
    int64_t reported = 0;
    const struct sandbox *sandbox;
    LIST_FOREACH (sandbox, &runtime->sandboxes, link) {
        state->sandbox_count++;
        reported += sandbox->usage.memory_bytes;
        reading.agents_bytes += usage_agent_bytes(sandbox);
        reading.has_request |= sandbox->request != NULL;
        reading.has_process |= !LIST_EMPTY(&sandbox->processes);
    }
    state->bound = reading.runtime.bound;
    state->host = reading.runtime.host;
    state->used = (reading.runtime.has_cgroup ? reading.runtime.used : reported) + reading.agents_bytes;
    return reading;
}

/* Jobs wait for a shortage to end, so that has to be noticed soon, however large the bound is. */
static int64_t interval_ms(const struct memory_watch *watch)
{
    const int64_t longest_ms = watch->is_short ? STEADY_MS : LONGEST_MS;
    return MIN(MAX(watch->safe_ms, SHORTEST_MS), longest_ms);
}

static void check_within(struct memory_watch *watch, int64_t ms)
{
    const double due_ms = clock_monotonic_ms() + (double)ms;
    if (due_ms < watch->due_ms) {
        watch->due_ms = due_ms;
        trigger_after(watch->timer, ms);
    }
}

/* The limit is set again when the other tenants' use has changed, since it leaves them what they have. */
static void restrain(struct memory_watch *watch, const struct memory_reading *reading,
                     const struct memory_ranking *ranking)
{
    struct runtime *runtime = watch->runtime;
    const struct memory_marks marks = memory_marks_of(reading->state.bound);
    if (!reading->runtime.has_cgroup || !ranking->victim || reading->state.used < marks.restrain) {
        if (TAKE_AND_LEAVE(watch->is_restraining, false))
            runtime->driver->restrain(runtime, NULL, 0);
        return;
    }
    const char *tenant = ranking->victim->tenant;
    const int64_t others_bytes = reading->state.used - ranking->tenant_bytes;
    if (watch->is_restraining && strcmp(watch->restrained, tenant) == 0 &&
        llabs(others_bytes - watch->others_bytes) < STEADY_BYTES)
        return;
    watch->is_restraining = true;
    watch->others_bytes = others_bytes;
    snprintf(watch->restrained, sizeof watch->restrained, "%s", tenant);
    runtime->driver->restrain(runtime, tenant, marks.tenant_cap - reading->agents_bytes);
}

/* A system call that needs memory fails at the bound, and for the largest tenant at its own limit. */
static void note_refusals(const struct memory_watch *watch, const struct memory_reading *reading)
{
    const int64_t most_used = watch->state.used + reading->runtime.uncertain;
    const bool is_full = watch->is_restraining && most_used >= memory_marks_of(watch->state.bound).eviction;
    struct sandbox *sandbox;
    LIST_FOREACH (sandbox, &watch->runtime->sandboxes, link)
        if (reading->runtime.is_exhausted || (is_full && strcmp(sandbox->tenant, watch->restrained) == 0))
            sandbox->usage.starved_at_ms = watch->checked_ms;
}

static void evict(struct memory_watch *watch, const struct memory_ranking *ranking)
{
    const struct memory_state *state = &watch->state;
    AUTO_FREE char *cause = state->used >= memory_marks_of(state->bound).eviction
                                ? alloc_printf("its bound is %" PRId64 " MiB", state->bound >> 20)
                                : alloc_string("its host has too little left");
    AUTO_FREE char *reason =
        alloc_printf("the worker ran out of memory (%s), and ended the largest sandbox (%" PRId64
                     " MiB) of the tenant that used the most (%" PRId64 " MiB)",
                     cause, ranking->victim->bytes >> 20, ranking->tenant_bytes >> 20);
    watch->evictions++;
    watch->evicted_ms = watch->checked_ms;
    watch->full_since_ms = INFINITY;
    check_within(watch, 0);
    sandbox_lose(ranking->victim->sandbox, SANDBOX_EVICTED, reason);
}

/*
 * A thousand sessions may each have a context, and measuring them all holds up the loop. So until an eviction
 * is near, most checks measure only the sandboxes that have a job.
 */
static size_t list_users(struct memory_watch *watch, struct memory_user *users)
{
    const bool is_survey = watch->full_since_ms < INFINITY || watch->checked_ms >= watch->survey_due_ms;
    size_t count = 0;
    struct sandbox *sandbox;
    LIST_FOREACH (sandbox, &watch->runtime->sandboxes, link) {
        if (sandbox->lost)
            continue;
        if (is_survey || sandbox->request)
            usage_measure_memory(sandbox);
        users[count++] = (struct memory_user){sandbox->tenant, usage_memory_bytes(sandbox), sandbox};
    }
    if (is_survey)
        watch->survey_due_ms =
            watch->checked_ms + (clock_monotonic_ms() - watch->checked_ms) * REST_PER_SURVEY;
    return count;
}

static void act_on_largest(struct memory_watch *watch, const struct memory_reading *reading)
{
    AUTO_FREE struct memory_user *users = NULL;
    struct memory_ranking ranking = {0};
    if (memory_needs_ranking(&watch->state)) {
        users = alloc_zeroed(watch->state.sandbox_count + 1, sizeof *users);
        ranking = memory_rank(users, list_users(watch, users));
        ranking.live_bytes += reading->runtime.templates;
    }
    restrain(watch, reading, &ranking);
    if (ranking.victim || reading->runtime.is_exhausted)
        note_refusals(watch, reading);
    if (ranking.victim &&
        memory_needs_eviction(&watch->state, &ranking, watch->checked_ms - watch->full_since_ms,
                              watch->checked_ms - watch->evicted_ms))
        evict(watch, &ranking);
}

static void schedule_next(struct memory_watch *watch, const struct memory_reading *reading, bool is_steady)
{
    const int64_t most_ms = reading->has_request ? STEADY_BESIDE_A_JOB_MS : STEADY_MS;
    const int64_t rest_ms = (int64_t)((clock_monotonic_ms() - watch->checked_ms) * REST_PER_CHECK);
    watch->patience_ms = is_steady ? MIN(2 * watch->patience_ms, most_ms) : SHORTEST_MS;
    /* A worker at rest need not check, unless it waits for memory to be freed. */
    if (reading->has_request || reading->has_process || watch->is_short || !is_steady)
        check_within(watch, MAX(MAX(interval_ms(watch), watch->patience_ms), MIN(rest_ms, STEADY_MS)));
}

static void check(void *context)
{
    struct memory_watch *watch = context;
    trigger_cancel(watch->timer);
    watch->due_ms = INFINITY;
    watch->checked_ms = clock_monotonic_ms();
    const struct memory_reading reading = read_memory(watch->runtime);
    const bool is_unsettled = reading.runtime.is_unsettled;
    const bool is_steady = !is_unsettled && llabs(reading.state.used - watch->state.used) < STEADY_BYTES;
    watch->state = reading.state;
    watch->safe_ms = is_unsettled ? 0 : memory_safe_interval_ms(&watch->state, watch->cores);
    const bool is_full = watch->state.used >= memory_marks_of(watch->state.bound).eviction;
    watch->is_full = is_full || reading.runtime.is_exhausted;
    watch->full_since_ms = is_full ? fmin(watch->full_since_ms, watch->checked_ms) : INFINITY;

    if (memory_is_short(&watch->state, watch->is_short) != watch->is_short) {
        watch->is_short = !watch->is_short;
        watch->changed(watch->context);
    }
    act_on_largest(watch, &reading);
    schedule_next(watch, &reading, is_steady);
}

struct memory_watch *memory_watch_new(struct runtime *runtime, loop_fn *changed, void *context)
{
    struct memory_watch *watch = NEW(struct memory_watch);
    *watch = (struct memory_watch){
        .runtime = runtime,
        .changed = changed,
        .context = context,
        .cores = MAX(sysconf(_SC_NPROCESSORS_ONLN), 1),
        .timer = trigger_new(runtime->base, check, watch),
        .due_ms = INFINITY,
        .state = read_memory(runtime).state,
        .full_since_ms = INFINITY,
        .evicted_ms = -INFINITY,
    };
    runtime->memory_watch = watch;
    memory_watch_wake(watch);
    return watch;
}

void memory_watch_destroy(struct memory_watch *watch)
{
    if (!watch)
        return;
    watch->runtime->memory_watch = NULL;
    trigger_destroy(watch->timer);
    free(watch);
}

bool memory_watch_is_short(const struct memory_watch *watch)
{
    return watch->is_short;
}

bool memory_watch_is_full(const struct memory_watch *watch)
{
    return watch->is_full;
}

int64_t memory_watch_bound(const struct memory_watch *watch)
{
    return watch->state.bound;
}

struct memory_figures memory_watch_figures(const struct memory_watch *watch)
{
    const struct memory_state state = read_memory(watch->runtime).state;
    return (struct memory_figures){state.bound, state.used, watch->evictions};
}

void memory_watch_wake(struct memory_watch *watch)
{
    if (!watch)
        return;
    watch->patience_ms = SHORTEST_MS;
    check_within(watch, interval_ms(watch));
}

void memory_watch_check_soon(struct memory_watch *watch)
{
    if (watch)
        check_within(watch, SHORTEST_MS);
}

void memory_watch_check_if_close(struct memory_watch *watch)
{
    if (watch && clock_monotonic_ms() - watch->checked_ms >= (double)watch->safe_ms)
        check(watch);
}

#include "worker/runtime/engine/monitor.h"

#include "common/base/clock.h"
#include "common/loop/loop.h"
#include "common/protocol/limits.h"
#include "worker/runtime/engine/engine_info.h"
#include "worker/runtime/engine/libpod.h"

#include <sys/utsname.h>

enum {
    TICK_MS = 1000,
    PING_TIMEOUT_MS = 5000,
    INQUIRY_TIMEOUT_MS = 60000, /* Podman asks the package manager about each of its programs */
    RESTART_MS = 15000,         /* by then, every worker of the engine has noticed too */
    TICKS_PER_SWEEP = 60,       /* for a container whose creation timed out, and then happened after all */
};

/* The agent is built for the worker's machine. Podman gives Go's name for it. */
static int check_architecture(const json_t *info, struct error *error)
{
    const char *theirs = json_string_value(json_member(info, "Architecture"));
    struct utsname ours;
    if (!theirs || uname(&ours) < 0)
        return 0;
    if (strcmp(theirs, "amd64") == 0)
        theirs = "x86_64";
    if (strcmp(theirs, "arm64") == 0)
        theirs = "aarch64";
    if (strcmp(theirs, ours.machine) != 0)
        return error_set(error, ENOEXEC, "the engine runs on %s, and this worker on %s", theirs,
                         ours.machine);
    return 0;
}

static int check_fitness(const struct monitor *monitor, struct error *error)
{
    const struct settings *settings = monitor->settings;
    for (int limit = 0; !settings->allow_unenforced && limit < LIMIT_COUNT; limit++)
        if (*monitor->unenforced & LIMIT_BIT(limit))
            return error_set(error, ENOTSUP,
                             "the engine would not enforce %s. Give it cgroups, or pass --allow-unenforced",
                             limit_name(limit));
    if (settings->oci_runtime && !json_member(json_member(monitor->info, "Runtimes"), settings->oci_runtime))
        return error_set(error, ENOENT, "--oci-runtime: the engine has no runtime '%s'",
                         settings->oci_runtime);
    /* Podman 4 and 5 accept the name of another runtime for a container, and pay no heed to it. */
    const char *usual = json_string_value(json_member(monitor->info, "DefaultRuntime")) ?: "";
    if (settings->oci_runtime && monitor->claims->api->is_podman &&
        strcmp(basename(usual), settings->oci_runtime) != 0)
        return error_set(error, ENOTSUP,
                         "--oci-runtime: Podman would use '%s' all the same. Start its service as `podman "
                         "--runtime %s system service`",
                         usual, settings->oci_runtime);
    return check_architecture(monitor->info, error);
}

static void mark_down(struct monitor *monitor, const struct error *reason)
{
    if (monitor->health == HEALTH_UP)
        monitor->last_up_ms = clock_monotonic_ms();
    monitor->outages += monitor->health != HEALTH_DOWN;
    monitor->health = HEALTH_DOWN;
    monitor->reason = *reason;
    monitor->claims->needs_sweep = true;
}

static void conclude(struct monitor *monitor, unsigned unenforced)
{
    *monitor->unenforced = unenforced;
    monitor->health = check_fitness(monitor, &monitor->reason) < 0 ? HEALTH_UNFIT : HEALTH_UP;
    claims_sweep(monitor->claims);
}

static void on_libpod_info(void *monitor, const struct reply *reply)
{
    if (reply->failure)
        mark_down(monitor, reply->failure);
    else
        conclude(monitor, engine_info_unenforced_by_podman(reply->json));
}

static void on_info(void *context, const struct reply *reply)
{
    struct monitor *monitor = context;
    if (reply->failure) {
        mark_down(monitor, reply->failure);
        return;
    }
    json_decref(monitor->info);
    monitor->info = json_incref(reply->json);
    const struct call_spec spec = {.method = "GET", .timeout_ms = INQUIRY_TIMEOUT_MS, .is_unversioned = true};
    if (monitor->claims->api->is_podman)
        api_call(monitor->claims->api, &monitor->inquiry, &spec, on_libpod_info, monitor,
                 LIBPOD_PATH "/info");
    else
        conclude(monitor, engine_info_unenforced(reply->json));
}

static void on_pong(void *context, const struct reply *reply)
{
    struct monitor *monitor = context;
    if (reply->failure) {
        api_cancel(&monitor->inquiry);
        mark_down(monitor, reply->failure);
    } else if (monitor->health != HEALTH_UP && !monitor->inquiry) {
        /* What comes back may be another engine altogether. */
        const struct call_spec spec = {.method = "GET", .timeout_ms = INQUIRY_TIMEOUT_MS};
        api_call(monitor->claims->api, &monitor->inquiry, &spec, on_info, monitor, "/info");
    } else if (monitor->claims->needs_sweep) {
        claims_sweep(monitor->claims);
    }
    waiters_wake(&monitor->waiters, reply->failure);
}

static void ping(struct monitor *monitor)
{
    if (!monitor->ping)
        api_ping(monitor->claims->api, &monitor->ping, PING_TIMEOUT_MS, on_pong, monitor);
}

static void on_tick(void *context)
{
    struct monitor *monitor = context;
    monitor->claims->needs_sweep |= ++monitor->ticks % TICKS_PER_SWEEP == 0;
    ping(monitor);
}

void monitor_start(struct monitor *monitor, struct claims *claims, const struct settings *settings,
                   unsigned *unenforced)
{
    *monitor = (struct monitor){
        .claims = claims,
        .settings = settings,
        .tick = trigger_new_periodic(claims->base, TICK_MS, on_tick, monitor),
    };
    monitor->unenforced = unenforced;
    monitor_await_verdict(monitor);
}

void monitor_await_verdict(struct monitor *monitor)
{
    api_cancel(&monitor->ping);
    api_cancel(&monitor->inquiry);
    monitor->health = HEALTH_UNKNOWN;
    ping(monitor);
    while (monitor->health == HEALTH_UNKNOWN)
        event_base_loop(monitor->claims->base, EVLOOP_ONCE);
}

void monitor_stop(struct monitor *monitor)
{
    api_cancel(&monitor->ping);
    api_cancel(&monitor->inquiry);
    trigger_destroy(monitor->tick);
    json_decref(monitor->info);
}

bool monitor_expects_return(const struct monitor *monitor)
{
    return monitor->health == HEALTH_DOWN && monitor->last_up_ms > 0 &&
           clock_monotonic_ms() - monitor->last_up_ms < RESTART_MS;
}

void monitor_recheck(struct monitor *monitor, struct waiter *waiter, woken_fn *woken, void *context)
{
    waiters_add(&monitor->waiters, waiter, woken, context);
    ping(monitor);
}

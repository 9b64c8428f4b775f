#include "worker/runtime/engine/monitor.h"

#include "common/base/clock.h"
#include "common/loop/loop.h"
#include "worker/runtime/engine/api/libpod.h"

#include <sys/utsname.h>

enum {
    TICK_MS = 1000,
    PING_TIMEOUT_MS = 5000,
    INFO_TIMEOUT_MS = 60000, /* Podman asks the package manager about each of its programs */
    RESTART_MS = 15000,      /* by then, every worker of the engine has noticed too */
    TICKS_PER_SWEEP = 60,    /* for a container whose creation timed out, and then happened after all */
};

static const struct {
    const char *feature, *controller;
    unsigned limits;
} features[] = {
    {"MemoryLimit", "memory", LIMIT_BIT(LIMIT_MEMORY_MIB)},
    {"CpuCfsQuota", "cpu", LIMIT_BIT(LIMIT_CPUS) | LIMIT_BIT(LIMIT_CPU_MS)},
    {"PidsLimit", "pids", LIMIT_BIT(LIMIT_PIDS)},
};

static bool has_controller(const json_t *libpod_info, const char *name)
{
    const json_t *controllers = json_member(json_member(libpod_info, "host"), "cgroupControllers");
    for (size_t i = 0; i < json_array_size(controllers); i++)
        if (slice_is(json_slice(json_array_get(controllers, i)), name))
            return true;
    return false;
}

unsigned engine_info_unenforced(const json_t *info, bool is_libpod)
{
    unsigned unenforced = 0;
    for (size_t i = 0; i < LENGTH_OF(features); i++)
        if (is_libpod ? !has_controller(info, features[i].controller)
                      : !json_is_true(json_member(info, features[i].feature)))
            unenforced |= features[i].limits;
    return unenforced;
}

static bool names_gvisor(const char *text)
{
    return text && (strstr(basename(text), "runsc") || strcasestr(basename(text), "gvisor"));
}

bool engine_info_is_gvisor(const json_t *info, const char *oci_runtime)
{
    const char *name = oci_runtime ? oci_runtime : json_member_string(info, "DefaultRuntime");
    if (!name)
        return false;
    const json_t *runtime = json_member(json_member(info, "Runtimes"), name);
    return names_gvisor(name) || names_gvisor(json_member_string(runtime, "path")) ||
           names_gvisor(json_member_string(runtime, "runtimeType"));
}

/* The agent is built for the worker's architecture. Podman reports Go's name for its own. */
static int check_architecture(const json_t *info, struct error *error)
{
    const char *theirs = json_member_string(info, "Architecture");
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

static int check_fitness(const struct engine_monitor *monitor, struct error *error)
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
    /* Podman 4 and 5 accept another runtime's name for a container, and ignore it. */
    const char *usual = json_member_string(monitor->info, "DefaultRuntime") ?: "";
    if (settings->oci_runtime && monitor->tracker->api->is_podman &&
        strcmp(basename(usual), settings->oci_runtime) != 0)
        return error_set(error, ENOTSUP,
                         "--oci-runtime: Podman would use '%s' all the same. Start its service as `podman "
                         "--runtime %s system service`",
                         usual, settings->oci_runtime);
    return check_architecture(monitor->info, error);
}

static void mark_down(struct engine_monitor *monitor, const struct error *reason)
{
    if (monitor->health == HEALTH_UP)
        monitor->last_up_ms = clock_monotonic_ms();
    monitor->outages += monitor->health != HEALTH_DOWN;
    monitor->health = HEALTH_DOWN;
    monitor->reason = *reason;
    monitor->tracker->needs_sweep = true;
}

static void update_health(struct engine_monitor *monitor, unsigned unenforced)
{
    *monitor->unenforced = unenforced;
    monitor->health = check_fitness(monitor, &monitor->reason) < 0 ? HEALTH_UNFIT : HEALTH_UP;
    tracker_sweep(monitor->tracker);
}

static void on_libpod_info(void *monitor, const struct api_reply *reply)
{
    if (reply->failure)
        mark_down(monitor, reply->failure);
    else
        update_health(monitor, engine_info_unenforced(reply->json, true));
}

static void on_info(void *context, const struct api_reply *reply)
{
    struct engine_monitor *monitor = context;
    if (reply->failure) {
        mark_down(monitor, reply->failure);
        return;
    }
    json_decref(monitor->info);
    monitor->info = json_incref(reply->json);
    const struct call_spec spec = {.method = "GET", .timeout_ms = INFO_TIMEOUT_MS, .prefix = LIBPOD_PATH};
    if (monitor->tracker->api->is_podman)
        api_call(monitor->tracker->api, &monitor->info_call, &spec, on_libpod_info, monitor, "/info");
    else
        update_health(monitor, engine_info_unenforced(reply->json, false));
}

static void on_pong(void *context, const struct api_reply *reply)
{
    struct engine_monitor *monitor = context;
    if (reply->failure) {
        api_cancel(&monitor->info_call);
        mark_down(monitor, reply->failure);
    } else if (monitor->health != HEALTH_UP && !monitor->info_call) {
        /* The engine that came back may be a different one. */
        const struct call_spec spec = {.method = "GET", .timeout_ms = INFO_TIMEOUT_MS};
        api_call(monitor->tracker->api, &monitor->info_call, &spec, on_info, monitor, "/info");
    } else if (monitor->tracker->needs_sweep) {
        tracker_sweep(monitor->tracker);
    }
    waiters_wake(&monitor->waiters, reply->failure);
}

static void ping(struct engine_monitor *monitor)
{
    if (!monitor->ping)
        api_ping(monitor->tracker->api, &monitor->ping, PING_TIMEOUT_MS, on_pong, monitor);
}

static void on_tick(void *context)
{
    struct engine_monitor *monitor = context;
    monitor->tracker->needs_sweep |= ++monitor->ticks % TICKS_PER_SWEEP == 0;
    ping(monitor);
}

void monitor_start(struct engine_monitor *monitor, struct container_tracker *tracker,
                   const struct settings *settings, unsigned *unenforced)
{
    *monitor = (struct engine_monitor){
        .tracker = tracker,
        .settings = settings,
        .tick = trigger_new_periodic(tracker->base, TICK_MS, on_tick, monitor),
    };
    monitor->unenforced = unenforced;
    monitor_await_health(monitor);
}

void monitor_await_health(struct engine_monitor *monitor)
{
    api_cancel(&monitor->ping);
    api_cancel(&monitor->info_call);
    monitor->health = HEALTH_UNKNOWN;
    ping(monitor);
    while (monitor->health == HEALTH_UNKNOWN)
        event_base_loop(monitor->tracker->base, EVLOOP_ONCE);
}

void monitor_stop(struct engine_monitor *monitor)
{
    api_cancel(&monitor->ping);
    api_cancel(&monitor->info_call);
    trigger_destroy(monitor->tick);
    json_decref(monitor->info);
}

bool monitor_expects_return(const struct engine_monitor *monitor)
{
    return monitor->health == HEALTH_DOWN && monitor->last_up_ms > 0 &&
           clock_monotonic_ms() - monitor->last_up_ms < RESTART_MS;
}

void monitor_recheck(struct engine_monitor *monitor, struct waiter *waiter, woken_fn *woken, void *context)
{
    waiters_add(&monitor->waiters, waiter, woken, context);
    ping(monitor);
}

struct engine_traits monitor_traits(const struct engine_monitor *monitor)
{
    const struct settings *settings = monitor->settings;
    return (struct engine_traits){
        .is_podman = monitor->tracker->api->is_podman,
        .oci_runtime = settings->oci_runtime,
        .allows_unenforced = settings->allow_unenforced,
        .is_gvisor = engine_info_is_gvisor(monitor->info, settings->oci_runtime),
        .has_cgroup_v2 = slice_is(json_slice(json_member(monitor->info, "CgroupVersion")), "2"),
        .has_cpu_cgroup = !(*monitor->unenforced & LIMIT_BIT(LIMIT_CPUS)),
        .uses_systemd = slice_is(json_slice(json_member(monitor->info, "CgroupDriver")), "systemd"),
    };
}

unsigned engine_traits_unmetered(const struct engine_traits *traits)
{
    return LIMIT_BIT(LIMIT_CPU_MS) | LIMIT_BIT(LIMIT_MEMORY_MIB) |
           (traits->is_gvisor ? LIMIT_BIT(LIMIT_CPUS) : 0);
}

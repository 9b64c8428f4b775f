/*
 * --runtime only says where to look for the engine. The engine itself says whether it is Docker or Podman.
 *
 *   container ─▶ spares ─▶ instance ─▶ pulls, agent volume, tracker ─▶ api ─▶ libcurl
 *      └── the channel ── attachment ───────────────────────────────────────────┘
 */
#include "worker/runtime/engine/engine_driver.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/log/log.h"
#include "worker/runtime/engine/api/registry.h"
#include "worker/runtime/engine/container.h"

#define LINE "%-13s "
#define DEFAULT_IMAGE "localhost/sandq/default"

enum {
    CLOSE_TIMEOUT_MS = 30000, /* how long closing waits while no container goes */
};

static const char *info_field(const struct engine *engine, const char *name)
{
    return json_member_string(engine->monitor.info, name) ?: "?";
}

static void on_changed(void *is_done)
{
    *(bool *)is_done = true;
}

static struct container_instance *await_sandbox(struct engine *engine, const char *image,
                                                const struct engine_traits *traits)
{
    const struct sandbox_spec spec = {
        .limits = {{[LIMIT_MEMORY_MIB] = 64, [LIMIT_CPUS] = 1000, [LIMIT_PIDS] = 1, [LIMIT_DISK_MIB] = 1}},
        .workdir = DEFAULT_WORKDIR,
        .image = image,
    };
    AUTO_JSON json_t *config = config_for_sandbox(&spec, traits);
    bool is_done = false;
    struct container_instance *instance = instance_new(
        engine, config, resources_of(&spec.limits, spec_has_bundles(&spec)), true, on_changed, &is_done);
    while (!is_done)
        event_base_loop(engine->runtime.base, EVLOOP_ONCE);
    return instance;
}

/* `unmetered` gets the limits that had to be given up for a sandbox to start. */
static bool try_a_sandbox(struct engine *engine, const char *image, unsigned *unmetered, FILE *out)
{
    if (!registry_is_image_name(image)) {
        fprintf(out, LINE "NOT WORKING: '%s' is not the name of an image\n", "isolation", image);
        return false;
    }
    struct engine_traits traits = monitor_traits(&engine->monitor), strict = traits;
    strict.allows_unenforced = false;
    struct container_instance *instance = await_sandbox(engine, image, &strict);
    if (instance->state != INSTANCE_READY && instance->refusal == FRAME_FATAL && traits.allows_unenforced) {
        instance_destroy(instance);
        instance = await_sandbox(engine, image, &traits);
        *unmetered = engine_traits_unmetered(&traits);
    }

    bool works = instance->state == INSTANCE_READY;
    if (works)
        fprintf(out, LINE "working, with the image %s\n", "isolation", image);
    else
        fprintf(out, LINE "NOT WORKING: %s\n", "isolation", instance->failure.message);
    if (!works && instance->refusal == FRAME_NO_IMAGE)
        fputs("\nBuild the images of compose/images, or name another with --image.\n", out);
    instance_destroy(instance);
    return works;
}

/* Makes a sandbox of `image`, and prints which limits hold. True if all do. */
static bool print_report(struct engine *engine, const char *image, FILE *out)
{
    const struct engine_monitor *monitor = &engine->monitor;
    fprintf(out, LINE "%s, at %s\n", "runtime", monitor->settings->runtime, engine->api.address.url);
    if (monitor->health == HEALTH_DOWN) {
        fprintf(out, LINE "NOT WORKING: %s\n", "engine", monitor->reason.message);
        fputs("\nStart the engine (for Podman, `podman system service --time=0`), let this user open its\n"
              "socket, or say where it is with --engine.\n",
              out);
        return false;
    }
    fprintf(out, LINE "%s %s, API 1.%d, on Linux %s with cgroups v%s\n", "engine",
            engine->api.is_podman ? "Podman" : "Docker", info_field(engine, "ServerVersion"),
            engine->api.minor_version, info_field(engine, "KernelVersion"),
            info_field(engine, "CgroupVersion"));
    const struct engine_traits traits = monitor_traits(monitor);
    fprintf(out, LINE "%s%s\n", "OCI runtime", traits.oci_runtime ?: info_field(engine, "DefaultRuntime"),
            traits.is_gvisor ? ", which is gVisor" : "");
    unsigned unmetered = 0;
    if (monitor->health == HEALTH_UNFIT)
        fprintf(out, LINE "NOT WORKING: %s\n", "isolation", monitor->reason.message);
    else if (!try_a_sandbox(engine, image, &unmetered, out))
        return false;

    for (int limit = 0; limit <= LIMIT_OUTPUT_BYTES; limit++)
        fprintf(out, LINE "%s\n", limit_name(limit),
                engine->runtime.unenforced & LIMIT_BIT(limit) ? "NOT ENFORCED: the engine lacks its cgroup"
                : unmetered & LIMIT_BIT(limit) ? "NOT ENFORCED: the OCI runtime shows no cgroup"
                                               : "enforced");
    return monitor->health == HEALTH_UP && !engine->runtime.unenforced && !unmetered;
}

static char *default_url(const char *runtime)
{
    const char *user_dir = geteuid() == 0 ? NULL : getenv("XDG_RUNTIME_DIR");
    if (strcmp(runtime, "docker") == 0)
        return alloc_string("unix:///var/run/docker.sock");
    return alloc_printf("unix://%s/podman/podman.sock", user_dir ? user_dir : "/run");
}

/* The monitor's tick wakes the loop. A sweep can add containers again, so only a new low is progress. */
static void await_removals(struct engine *engine)
{
    const struct container_tracker *tracker = &engine->tracker;
    double progress_ms = clock_monotonic_ms();
    size_t fewest = SIZE_MAX;
    while (!tracker_is_empty(tracker) && engine->monitor.health != HEALTH_DOWN &&
           clock_monotonic_ms() - progress_ms < CLOSE_TIMEOUT_MS) {
        event_base_loop(tracker->base, EVLOOP_ONCE);
        if (tracker->by_name.count > 0 && tracker->by_name.count < fewest) {
            fewest = tracker->by_name.count;
            progress_ms = clock_monotonic_ms();
        }
    }
}

/* An engine that was down may be back by now, with the containers that could not be removed meanwhile. */
static void remove_containers(struct engine *engine)
{
    const struct container_tracker *tracker = &engine->tracker;
    await_removals(engine);
    if (!tracker_may_have_leftovers(tracker))
        return;
    monitor_await_health(&engine->monitor);
    await_removals(engine);
    if (tracker_may_have_leftovers(tracker))
        log_warning("containers with the label " LABEL_WORKER "=%s may remain in the engine",
                    engine->monitor.settings->id);
}

static void close_engine(struct runtime *runtime)
{
    struct engine *engine = (struct engine *)runtime;
    spares_close(&engine->spares);
    agent_volume_close(&engine->agent_volume);
    if (engine->monitor.tick)
        remove_containers(engine);
    monitor_stop(&engine->monitor);
    tracker_close(&engine->tracker);
    api_close(&engine->api);
    json_decref(engine->masks);
    free(engine);
}

/* Returns once the engine's health is known. An engine that is down is no failure. */
static struct engine *connect_engine(struct event_base *base, const struct settings *settings,
                                     struct error *error)
{
    struct engine_url address;
    AUTO_FREE char *usual = default_url(settings->runtime);
    AUTO_JSON json_t *credentials = NULL;
    if ((settings->registry_auth && registry_read_config(settings->registry_auth, &credentials, error) < 0) ||
        engine_url_parse(settings->engine ? settings->engine : usual, settings->engine_tls_dir, &address,
                         error) < 0)
        return NULL;

    struct engine *engine = NEW(struct engine);
    engine->runtime = (struct runtime){.driver = &engine_driver, .base = base, .needs_reports = true};
    engine->api.address = address;
    engine->masks = alloc_checked(json_object());
    api_open(&engine->api, base);
    engine->pulls = (struct pulls){.api = &engine->api, .settings = settings};
    spares_open(&engine->spares, base, &instance_spare_kind, (size_t)settings->prewarm);
    if (tracker_open(&engine->tracker, base, &engine->api, settings, error) < 0 ||
        agent_volume_open(&engine->agent_volume, &engine->tracker, error) < 0) {
        close_engine(&engine->runtime);
        return NULL;
    }
    monitor_start(&engine->monitor, &engine->tracker, settings, &engine->runtime.unenforced);
    return engine;
}

static int check_health(struct runtime *runtime, struct error *error)
{
    const struct engine_monitor *monitor = &((struct engine *)runtime)->monitor;
    if (monitor->health == HEALTH_UP)
        return 0;
    *error = monitor->reason;
    return -error->number;
}

/* The engine may be on another machine, of which the worker learns only the size. */
static void measure_memory(struct runtime *runtime, struct runtime_memory *memory)
{
    const struct engine_monitor *monitor = &((struct engine *)runtime)->monitor;
    const struct host_memory own = host_memory_of_machine();
    const int64_t size = json_int64(json_member(monitor->info, "MemTotal"), 0) ?: machine_memory_bytes();
    memory->bound = memory_bound_of(monitor->settings->memory_mib, size);
    if (monitor->tracker->api->address.socket_path && size == own.size)
        memory->host = own;
}

static int open_engine(struct event_base *base, const struct settings *settings, struct runtime **runtime,
                       struct error *error)
{
    struct engine *engine = connect_engine(base, settings, error);
    if (!engine)
        return -error->number;
    if (engine->monitor.health == HEALTH_UNFIT) {
        *error = engine->monitor.reason;
        close_engine(&engine->runtime);
        return error_wrap(error, "cannot run sandboxes");
    }
    *runtime = &engine->runtime;
    return 0;
}

static bool doctor(const struct settings *settings, FILE *out)
{
    struct error error;
    CLEANUP(event_base_free_at) struct event_base *base = loop_new();
    struct engine *engine = connect_engine(base, settings, &error);
    if (!engine) {
        fprintf(out, "%s\n", error.message);
        return false;
    }
    bool healthy = print_report(engine, settings->image ? settings->image : DEFAULT_IMAGE, out);
    close_engine(&engine->runtime);
    return healthy;
}

const struct runtime_driver engine_driver = {
    .default_image = DEFAULT_IMAGE,
    .pulls = true,
    .open = open_engine,
    .close = close_engine,
    .check_health = check_health,
    .doctor = doctor,
    .create = engine_container_create,
    .update = engine_container_update,
    .reserve_input = engine_container_reserve_input,
    .destroy = engine_container_destroy,
    .measure_memory = measure_memory,
};

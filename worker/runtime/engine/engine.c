/*
 * The two drivers differ only in where they look for the engine: which one it is, the engine says itself.
 *
 *   tenancy ─▶ spares ─▶ box ─▶ pulls, kit, claims ─▶ api ─▶ libcurl
 *      └── the channel ── attachment ──────────────────────────┘
 */
#include "worker/runtime/engine/engine.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/log/log.h"
#include "worker/runtime/engine/api/registry.h"
#include "worker/runtime/engine/checkup.h"
#include "worker/runtime/engine/tenancy.h"

#define DEFAULT_IMAGE "localhost/sandq/default"

enum {
    CLOSING_PATIENCE_MS = 30000, /* with not one container gone */
};

struct engine {
    struct runtime runtime;
    struct yard yard;
};

static char *usual_url(const char *runtime)
{
    const char *user_dir = geteuid() == 0 ? NULL : getenv("XDG_RUNTIME_DIR");
    if (strcmp(runtime, docker_driver.name) == 0)
        return alloc_string("unix:///var/run/docker.sock");
    return alloc_printf("unix://%s/podman/podman.sock", user_dir ? user_dir : "/run");
}

/* The monitor's tick ends each wait for the loop. A sweep may bring a removal that failed back. */
static void await_removals(struct yard *yard)
{
    const struct claims *claims = &yard->claims;
    double progress_ms = clock_monotonic_ms();
    size_t fewest = SIZE_MAX;
    while (!claims_are_settled(claims) && yard->monitor.health != HEALTH_DOWN &&
           clock_monotonic_ms() - progress_ms < CLOSING_PATIENCE_MS) {
        event_base_loop(claims->base, EVLOOP_ONCE);
        if (claims->by_name.count > 0 && claims->by_name.count < fewest) {
            fewest = claims->by_name.count;
            progress_ms = clock_monotonic_ms();
        }
    }
}

/* An engine that was down may be back by now, with the containers that could not be removed meanwhile. */
static void clear_yard(struct yard *yard)
{
    const struct claims *claims = &yard->claims;
    await_removals(yard);
    if (!claims_may_be_left(claims))
        return;
    monitor_await_verdict(&yard->monitor);
    await_removals(yard);
    if (claims_may_be_left(claims))
        log_warning("containers with the label " LABEL_WORKER "=%s may remain in the engine",
                    yard->monitor.settings->id);
}

static void close_engine(struct runtime *runtime)
{
    struct engine *engine = (struct engine *)runtime;
    spares_close(&engine->yard.spares);
    kit_close(&engine->yard.kit);
    if (engine->yard.monitor.tick)
        clear_yard(&engine->yard);
    monitor_stop(&engine->yard.monitor);
    claims_close(&engine->yard.claims);
    api_close(&engine->yard.api);
    json_decref(engine->yard.covers);
    free(engine);
}

/* Returns once it is known how the engine is; being down is no failure. */
static struct engine *connect_engine(struct event_base *base, const struct settings *settings,
                                     struct error *error)
{
    struct engine_url address;
    AUTO_FREE char *usual = usual_url(settings->runtime);
    AUTO_JSON json_t *credentials = NULL;
    if ((settings->registry_auth && registry_read_config(settings->registry_auth, &credentials, error) < 0) ||
        engine_url_parse(settings->engine ? settings->engine : usual, settings->engine_tls_dir, &address,
                         error) < 0)
        return NULL;

    struct engine *engine = NEW(struct engine);
    struct yard *yard = &engine->yard;
    engine->runtime = (struct runtime){
        .driver = strcmp(settings->runtime, docker_driver.name) == 0 ? &docker_driver : &podman_driver,
        .base = base,
        .state_lock_fd = -1,
    };
    yard->api.address = address;
    yard->covers = alloc_checked(json_object());
    api_open(&yard->api, base);
    yard->pulls = (struct pulls){.api = &yard->api, .settings = settings};
    spares_open(&yard->spares, base, &box_spare_kind, (size_t)settings->prewarm);
    if (claims_open(&yard->claims, base, &yard->api, settings, error) < 0 ||
        kit_open(&yard->kit, &yard->claims, error) < 0) {
        close_engine(&engine->runtime);
        return NULL;
    }
    monitor_start(&yard->monitor, &yard->claims, settings, &engine->runtime.unenforced);
    return engine;
}

static int check_health(struct runtime *runtime, struct error *error)
{
    const struct monitor *monitor = &((struct engine *)runtime)->yard.monitor;
    if (monitor->health == HEALTH_UP)
        return 0;
    *error = monitor->reason;
    return -error->number;
}

static int open_engine(struct event_base *base, const struct settings *settings, struct runtime **runtime,
                       struct error *error)
{
    struct engine *engine = connect_engine(base, settings, error);
    if (!engine)
        return -error->number;
    if (engine->yard.monitor.health == HEALTH_UNFIT) {
        *error = engine->yard.monitor.reason;
        close_engine(&engine->runtime);
        return error_wrap(error, "cannot run sandboxes");
    }
    *runtime = &engine->runtime;
    return 0;
}

static int create(struct runtime *runtime, const struct sandbox_spec *spec, struct container **container,
                  struct error *error)
{
    struct engine *engine = (struct engine *)runtime;
    if (!monitor_expects_return(&engine->yard.monitor) && check_health(runtime, error) < 0)
        return -error->number;
    return tenancy_create(runtime, &engine->yard, spec, container, error);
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
    bool healthy = checkup_run(&engine->yard, settings->image ? settings->image : DEFAULT_IMAGE, out);
    close_engine(&engine->runtime);
    return healthy;
}

/* Only a sandbox can tell. */
static bool has_program(UNUSED const struct runtime *runtime, UNUSED const char *program)
{
    return true;
}

#define ENGINE_DRIVER(driver_name)                                                                         \
    {                                                                                                      \
        .name = (driver_name), .default_image = DEFAULT_IMAGE, .pulls = true, .open = open_engine,         \
        .close = close_engine, .check_health = check_health, .has_program = has_program, .doctor = doctor, \
        .create = create, .update = tenancy_update, .reserve_input = tenancy_reserve_input,                \
        .destroy = tenancy_destroy,                                                                        \
    }

const struct runtime_driver docker_driver = ENGINE_DRIVER("docker");
const struct runtime_driver podman_driver = ENGINE_DRIVER("podman");

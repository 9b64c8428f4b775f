/*
 * The sandbox gets its channel at once. Nothing passes through the channel until the subpaths are checked,
 * the instance is ready, and the job's own limits are in force.
 */
#include "worker/runtime/engine/container.h"

#include "common/alloc/alloc.h"
#include "common/log/log.h"
#include "worker/runtime/driver/mount_rules.h"
#include "worker/runtime/engine/api/libpod.h"
#include "worker/runtime/engine/api/registry.h"

#include <sys/param.h>
#include <sys/socket.h>

enum {
    RECONNECT_INTERVAL_MS = 250,
    SIZE_INTERVAL_MS = 2000,
    ROOT_SLACK_BYTES = 8 << 20, /* for what the agent's changes of owner copy into the layer */
    /* gVisor keeps a root's changes in one sparse file, which it lengthens by this much at a time. */
    GVISOR_ROOT_STEP_BYTES = 1 << 30,
};

struct engine_container {
    struct container container;
    struct engine *engine;
    int relay_fd;
    bool is_relaying;
    struct container_instance *instance;
    json_t *after_check; /* the sandbox's configuration, while the instance only checks subpaths */

    struct trigger *reconnect; /* checks whether the engine is up again */

    bool has_bundles;
    bool is_gvisor;
    struct resources wanted;
    struct trigger *update_check; /* under gVisor, takes the place of `update` */
    struct resources accepted;    /* under gVisor, the last `wanted` that fitted */
    struct api_call *update;
    container_updated_fn *updated;
    void *context;

    int64_t root_bytes; /* the most that a writable root may hold */
    struct trigger *size_timer;
    struct api_call *size_call;
};

static void end_channel(struct engine_container *self, enum frame_type refusal, const char *reason)
{
    if (!self->is_relaying)
        driver_refuse(self->relay_fd, refusal, reason);
    shutdown(self->relay_fd, SHUT_WR);
}

static void on_measured(void *context, const struct api_reply *reply)
{
    struct engine_container *self = context;
    if (json_int64(json_member(reply->json, "SizeRw"), 0) <= self->root_bytes) {
        trigger_after(self->size_timer, SIZE_INTERVAL_MS);
        return;
    }
    log_warning("ending %s, whose writable root holds more than its disk_mib", self->container.name);
    instance_fail(self->instance, FRAME_FATAL, "its root holds more than disk_mib");
}

/* Engines bound a container's layer only on a few file systems. Measuring stops a mistake, but no attack. */
static void measure_root(void *context)
{
    struct engine_container *self = context;
    api_call(&self->engine->api, &self->size_call, NULL, on_measured, self, "/containers/%s/json?size=1",
             self->container.name);
}

static void start_relaying(struct engine_container *self)
{
    self->is_relaying = true;
    self->container.image_env = string_list_items(&self->instance->image_env);
    attachment_relay(self->instance->attachment, self->relay_fd);
    if (self->size_timer)
        trigger_after(self->size_timer, SIZE_INTERVAL_MS);
}

static void on_updated(void *context, const struct api_reply *reply)
{
    struct engine_container *self = context;
    if (self->instance->state != INSTANCE_READY)
        return;
    if (!reply->failure)
        self->instance->resources = self->wanted;

    /* Without a reply, it is unknown which limits hold. */
    if (reply->failure && (!self->is_relaying || !reply->status))
        instance_fail(self->instance, FRAME_FATAL, reply->failure->message);
    else if (self->is_relaying)
        self->updated(self->context, reply->failure);
    else
        start_relaying(self);
}

/* Podman has Docker's update call only from version 5.1. */
static void update_resources(struct engine_container *self)
{
    struct api *api = &self->engine->api;
    AUTO_JSON json_t *host = resources_to_docker(self->wanted, self->engine->runtime.unenforced);
    AUTO_JSON json_t *body = api->is_podman ? libpod_resources(host) : json_incref(host);
    const struct call_spec spec = {"POST", .json = body, .prefix = api->is_podman ? LIBPOD_PATH : NULL};
    api_call(api, &self->update, &spec, on_updated, self, "/containers/%s/update", self->container.name);
}

static void check_update(void *context)
{
    struct engine_container *self = context;
    struct error error;
    bool fits = resources_check_gvisor(self->instance->resources, self->wanted, &error) == 0;
    if (fits)
        self->accepted = self->wanted;
    self->updated(self->context, fits ? NULL : &error);
}

static void on_changed(void *context);

static void replace_instance(struct engine_container *self, json_t *config)
{
    struct container_instance *old = self->instance;
    self->instance = instance_new(self->engine, config, self->wanted, old->may_pull, on_changed, self);
    instance_destroy(old);
}

/* Nothing has run yet. Failing now would spend the job's attempts on workers unaware of the outage. */
static void await_reconnect(void *context)
{
    struct engine_container *self = context;
    const struct engine_monitor *monitor = &self->engine->monitor;
    if (monitor->health == HEALTH_UP)
        replace_instance(self, self->instance->config);
    else if (monitor_expects_return(monitor))
        trigger_after(self->reconnect, RECONNECT_INTERVAL_MS);
    else
        end_channel(self, FRAME_FATAL, monitor->reason.message);
}

static void on_changed(void *context)
{
    struct engine_container *self = context;
    struct container_instance *instance = self->instance;
    if (instance->state == INSTANCE_FAILED && !self->is_relaying &&
        self->engine->monitor.health == HEALTH_DOWN) {
        api_cancel(&self->update);
        await_reconnect(self);
    } else if (instance->state == INSTANCE_FAILED) {
        end_channel(self, instance->refusal, instance->failure.message);
    } else if (self->after_check) {
        AUTO_JSON json_t *config = TAKE_PTR(self->after_check);
        replace_instance(self, config);
    } else {
        snprintf(self->container.name, sizeof self->container.name, "%s", tracked_name(instance->tracked));
        if (self->is_gvisor || resources_equal(instance->resources, self->wanted))
            start_relaying(self);
        else
            update_resources(self);
    }
}

static int check_volumes(const struct sandbox_spec *spec, struct error *error)
{
    for (size_t i = 0; i < spec->mount_count; i++)
        if (mount_rules_check_volume(RULES_ENGINE, spec, &spec->mounts[i], error) < 0)
            return -error->number;
    return 0;
}

static bool refuse_bad_spec(struct engine_container *self, const struct sandbox_spec *spec)
{
    struct error error;
    if (!registry_is_image_name(spec->image))
        end_channel(self, FRAME_NO_IMAGE, "that is not the name of an image");
    else if (check_volumes(spec, &error) < 0)
        end_channel(self, FRAME_BAD_VOLUME, error.message);
    else if (self->is_gvisor && mount_rules_has_subpath(spec))
        end_channel(self, FRAME_BAD_VOLUME, "gVisor cannot show that a subpath stays within its volume");
    else if (mount_rules_check_workdir(RULES_ENGINE, spec, NULL, &error) < 0)
        end_channel(self, FRAME_BAD_WORKDIR, error.message);
    else
        return false;
    return true;
}

static void on_spare_changed(void *spares)
{
    spares_discard_failed(spares);
}

static void add_spares(struct engine *engine, const char *key, json_t *config, struct resources resources)
{
    struct spares *spares = &engine->spares;
    for (size_t count = spares_note_request(spares, key); count > 0; count--)
        spares_add(spares, key, instance_new(engine, config, resources, false, on_spare_changed, spares));
}

static void find_instance(struct engine_container *self, const struct sandbox_spec *spec)
{
    struct engine *engine = self->engine;
    const struct engine_traits traits = monitor_traits(&engine->monitor);
    AUTO_JSON json_t *config = config_for_sandbox(spec, &traits);
    if (mount_rules_has_subpath(spec)) {
        self->after_check = config;
        config = config_for_path_check(spec, &traits);
    }

    /* gVisor's limits cannot change later, so they become part of a spare's key. */
    if (self->is_gvisor)
        json_object_update_new(
            json_member(config, "HostConfig"),
            resources_to_docker(resources_for_gvisor(self->wanted), engine->runtime.unenforced));

    /* A GPU is leased to this sandbox alone, and a subpath may be another folder by the next job. */
    bool can_be_spare = spec->is_stateless && !self->after_check && !(spec->gpus && *spec->gpus);
    AUTO_FREE char *key = can_be_spare ? json_dumps(config, JSON_COMPACT) : NULL;
    struct container_instance *instance = key ? spares_take(&engine->spares, key) : NULL;
    instance = self->instance =
        instance ?: instance_new(engine, config, self->wanted, false, on_changed, self);
    instance->may_pull = !spec->never_pull;
    instance->changed = on_changed;
    instance->context = self;
    snprintf(self->container.name, sizeof self->container.name, "%s", tracked_name(instance->tracked));
    if (instance->state == INSTANCE_READY)
        on_changed(self);
    if (key && !spec->never_pull)
        add_spares(engine, key, config, self->wanted);
}

/* Another OCI runtime may hide the cgroup counters from the agent, which --allow-unenforced accepts. */
static unsigned unenforced_in(const struct sandbox_spec *spec, const struct engine_traits *traits)
{
    bool may_be_unmetered = (traits->oci_runtime || traits->is_gvisor) && traits->allows_unenforced;
    return (spec->writable_root ? LIMIT_BIT(LIMIT_DISK_MIB) : 0) |
           (may_be_unmetered ? engine_traits_unmetered(traits) : 0);
}

/* Under gVisor, the container is made for the most that a compile or a session's later job may ask for. */
static struct resources first_resources(const struct sandbox_spec *spec, const struct engine *engine)
{
    struct limits limits = spec->limits;
    int64_t *limit = limits.of;
    if (monitor_traits(&engine->monitor).is_gvisor) {
        limit[LIMIT_MEMORY_MIB] = MAX(limit[LIMIT_MEMORY_MIB], limit[LIMIT_COMPILE_MEMORY_MIB]);
        limit[LIMIT_PIDS] = MAX(limit[LIMIT_PIDS], engine->monitor.settings->max_pids);
    }
    return resources_of(&limits, spec_has_bundles(spec));
}

int engine_container_create(struct runtime *runtime, const struct sandbox_spec *spec,
                            struct container **container, struct error *error)
{
    struct engine *engine = (struct engine *)runtime;
    int ends[2];
    if ((!monitor_expects_return(&engine->monitor) && runtime->driver->check_health(runtime, error) < 0) ||
        driver_make_channel(ends, error) < 0)
        return -error->number;

    const struct engine_traits traits = monitor_traits(&engine->monitor);
    struct engine_container *self = NEW(struct engine_container);
    *self = (struct engine_container){
        .container.runtime = runtime,
        .container.channel_fd = ends[0],
        .container.start_ms = engine->monitor.settings->pull_timeout_ms + 2L * INSTANCE_START_TIMEOUT_MS,
        .container.unenforced = unenforced_in(spec, &traits),
        .engine = engine,
        .relay_fd = ends[1],
        .reconnect = trigger_new(runtime->base, await_reconnect, self),
        .has_bundles = spec_has_bundles(spec),
        .is_gvisor = traits.is_gvisor,
        .wanted = first_resources(spec, engine),
        .update_check = trigger_new(runtime->base, check_update, self),
        .accepted = resources_of(&spec->limits, spec_has_bundles(spec)),
        .root_bytes = (spec->limits.of[LIMIT_DISK_MIB] << 20) + ROOT_SLACK_BYTES +
                      (traits.is_gvisor ? GVISOR_ROOT_STEP_BYTES : 0),
        .size_timer = spec->writable_root ? trigger_new(runtime->base, measure_root, self) : NULL,
    };
    if (!refuse_bad_spec(self, spec))
        find_instance(self, spec);
    *container = &self->container;
    return 0;
}

static void change_resources(struct engine_container *self, struct resources wanted,
                             container_updated_fn *updated, void *context)
{
    self->wanted = wanted;
    self->updated = updated;
    self->context = context;
    if (self->is_gvisor)
        trigger_soon(self->update_check);
    else
        update_resources(self);
}

void engine_container_update(struct container *container, const struct limits *limits,
                             container_updated_fn *updated, void *context)
{
    struct engine_container *self = (struct engine_container *)container;
    change_resources(self, resources_of(limits, self->has_bundles), updated, context);
}

bool engine_container_reserve_input(struct container *container, int64_t bytes, container_updated_fn *updated,
                                    void *context)
{
    struct engine_container *self = (struct engine_container *)container;
    struct resources now = self->is_gvisor ? self->accepted : self->instance->resources;
    struct resources wanted = resources_with_input(now, bytes);
    if (resources_equal(wanted, now))
        return false;
    change_resources(self, wanted, updated, context);
    return true;
}

void engine_container_destroy(struct container *container)
{
    struct engine_container *self = (struct engine_container *)container;
    api_cancel(&self->update);
    api_cancel(&self->size_call);
    trigger_destroy(self->size_timer);
    trigger_destroy(self->reconnect);
    trigger_destroy(self->update_check);
    instance_destroy(self->instance);
    json_decref(self->after_check);
    close(self->relay_fd);
    close(container->channel_fd);
    free(self);
}

#include "worker/runtime/engine/instance.h"

#include "common/alloc/alloc.h"
#include "common/log/log.h"
#include "worker/guest/channel/frame.h"

enum {
    /* A spare keeps the image that its name meant when it was made. */
    MAX_IDLE_MS = 600000,
    MAX_MASKS = 64,
};

static void find_image(struct container_instance *instance);
static void await_volume(struct container_instance *instance);

static void stop_work(struct container_instance *instance)
{
    api_cancel(&instance->call);
    waiter_cancel(&instance->waiter);
    pulls_drop_unwanted(&instance->engine->pulls, config_image(instance->config));
    attachment_destroy(TAKE_PTR(instance->attachment));
    tracked_release(TAKE_PTR(instance->tracked));
}

static void on_rechecked(void *context, const struct error *outage)
{
    struct container_instance *instance = context;
    if (outage) {
        instance->refusal = FRAME_FATAL;
        instance->failure = *outage;
    }
    instance->state = INSTANCE_FAILED;
    instance->changed(instance->context);
}

/*
 * The owner is told only after a ping. If the engine is going down, the worker is unready by then, so the
 * job's other attempts are not spent on this worker.
 */
void instance_fail(struct container_instance *instance, enum frame_type refusal, const char *reason)
{
    if (instance->state >= INSTANCE_FAILING)
        return;
    instance->state = INSTANCE_FAILING;
    instance->refusal = refusal;
    error_set(&instance->failure, EIO, "%s", reason);
    stop_work(instance);
    trigger_cancel(instance->deadline);
    monitor_recheck(&instance->engine->monitor, &instance->waiter, on_rechecked, instance);
}

static void fail_in(struct container_instance *instance, enum frame_type refusal, const char *what,
                    const struct error *failure)
{
    AUTO_FREE char *reason = alloc_printf("%s: %s", what, failure->message);
    instance_fail(instance, refusal, reason);
}

static void make_again(struct container_instance *instance, const char *reason)
{
    log_debug("making the container %s again: %s", tracked_name(instance->tracked), reason);
    stop_work(instance);
    instance->state = INSTANCE_PREPARING;
    instance->tracked = tracked_new(&instance->engine->tracker);
    await_volume(instance);
}

/* One retry helps if the agent volume was pruned, or if another worker is still installing it. */
static void retry_or_fail(struct container_instance *instance, const char *message)
{
    if (!TAKE_AND_LEAVE(instance->may_retry, false)) {
        instance_fail(instance,
                      config_error_names_volume(instance->config, message) ? FRAME_BAD_VOLUME : FRAME_FATAL,
                      message);
        return;
    }
    agent_volume_invalidate(&instance->engine->agent_volume);
    make_again(instance, message);
}

/* An image's links decide where Podman's own mounts end up, so each image has its own masks. */
static const char *masks_key(const struct container_instance *instance)
{
    return json_member_string(instance->image, "Id") ?: config_image(instance->config);
}

static void mask_host_mounts(struct container_instance *instance, struct slice payload)
{
    AUTO_FREE char *paths = alloc_copy(payload.data, payload.size);
    AUTO_JSON json_t *masks =
        json_incref(json_member(instance->engine->masks, masks_key(instance))) ?: json_object();
    json_object_set(instance->engine->masks, masks_key(instance), masks);
    for (const char *path = paths; path < paths + payload.size; path += strlen(path) + 1)
        if (path[0] == '/' && json_object_size(masks) < MAX_MASKS)
            json_object_set_new(masks, path, json_true());

    AUTO_FREE char *reason = alloc_printf("Podman mounts its host's files at %s; see its mounts.conf", paths);
    if (json_object_size(masks) > instance->mask_count)
        make_again(instance, reason);
    else
        instance_fail(instance, FRAME_FATAL, reason);
}

static void read_first_frame(struct container_instance *instance)
{
    CLEANUP(frame_reader_release) struct frame_reader reader = {0};
    struct slice output = attachment_peek(instance->attachment);
    buffer_append(&reader.bytes, output.data, output.size);
    struct frame frame;
    int found = frame_reader_next(&reader, &frame);
    const char *end = attachment_end(instance->attachment);

    if (found > 0 && frame.type >= FRAME_BAD_WORKDIR && frame.type <= FRAME_FATAL) {
        AUTO_FREE char *reason = alloc_copy(frame.payload.data, frame.payload.size);
        instance_fail(instance, frame.type, reason);
    } else if (found > 0 && frame.type == FRAME_HOST_MOUNTS) {
        mask_host_mounts(instance, frame.payload);
    } else if (end) {
        retry_or_fail(instance, end);
    } else if (found < 0 || (found > 0 && frame.type != FRAME_READY)) {
        instance_fail(instance, FRAME_FATAL, "the container's first process is not the agent");
    } else if (found > 0) {
        instance->state = INSTANCE_READY;
        trigger_cancel(instance->deadline);
        instance->changed(instance->context);
    }
}

static void on_started(void *context, const struct api_reply *reply)
{
    struct container_instance *instance = context;
    if (reply->failure) {
        retry_or_fail(instance, reply->failure->message);
        return;
    }
    instance->state = INSTANCE_AWAITING_AGENT;
    read_first_frame(instance);
}

/* During the start, the reply to the start call has the better reason, so an end is ignored here. */
static void on_attachment_changed(void *context)
{
    struct container_instance *instance = context;
    const char *end = attachment_end(instance->attachment);
    if (instance->state == INSTANCE_AWAITING_AGENT) {
        read_first_frame(instance);
    } else if (end && instance->state == INSTANCE_PREPARING) {
        retry_or_fail(instance, end);
    } else if (end && instance->state == INSTANCE_READY) {
        instance_fail(instance, FRAME_FATAL, end);
    } else if (instance->state == INSTANCE_PREPARING && attachment_is_open(instance->attachment)) {
        instance->state = INSTANCE_STARTING;
        api_call(&instance->engine->api, &instance->call, &(struct call_spec){.method = "POST"}, on_started,
                 instance, "/containers/%s/start", tracked_name(instance->tracked));
    }
}

/* Attaching before the start loses no output, and the agent never runs without a worker. */
static void on_created(void *context, const struct api_reply *reply)
{
    struct container_instance *instance = context;
    struct engine *engine = instance->engine;
    if (reply->failure)
        retry_or_fail(instance, reply->failure->message);
    else
        instance->attachment =
            attachment_new(engine->runtime.base, &engine->api, tracked_name(instance->tracked),
                           on_attachment_changed, instance);
}

static void create(struct container_instance *instance)
{
    struct engine *engine = instance->engine;
    struct error error;
    char secret[TOKEN_TEXT_SIZE];
    if (token_generate(secret, &error) < 0) {
        instance_fail(instance, FRAME_FATAL, error.message);
        return;
    }
    AUTO_FREE char *own_dir = alloc_printf("/.sandq-%s", secret);
    json_t *masks = json_member(engine->masks, masks_key(instance));
    instance->mask_count = json_object_size(masks);
    AUTO_JSON json_t *body =
        config_complete(instance->config, instance->image, &engine->agent_volume, own_dir, masks);
    json_object_update_new(json_member(body, "HostConfig"),
                           resources_to_docker(instance->resources, engine->runtime.unenforced));
    tracked_create(instance->tracked, body, on_created, instance);
}

/* The installer may have used another job's image and failed because of it, so this tries once more. */
static void on_volume_done(void *context, const struct error *failure)
{
    struct container_instance *instance = context;
    if (!failure || TAKE_AND_LEAVE(instance->may_retry, false))
        await_volume(instance);
    else
        fail_in(instance, FRAME_FATAL, "cannot put the agent into a volume", failure);
}

static void await_volume(struct container_instance *instance)
{
    struct engine *engine = instance->engine;
    if (TAKE_AND_LEAVE(engine->outages, engine->monitor.outages) != engine->monitor.outages)
        agent_volume_invalidate(&engine->agent_volume);
    if (engine->agent_volume.host_dir)
        create(instance);
    else
        agent_volume_await(&engine->agent_volume, config_image(instance->config), &instance->waiter,
                           on_volume_done, instance);
}

static void on_pulled(void *context, const struct error *failure)
{
    struct container_instance *instance = context;
    AUTO_FREE char *what = alloc_printf("cannot pull %s", config_image(instance->config));
    if (failure)
        fail_in(instance, FRAME_NO_IMAGE, what, failure);
    else
        find_image(instance);
}

static void take_image(struct container_instance *instance, json_t *image)
{
    instance->image = json_incref(image);
    const json_t *variables = json_member(json_member(image, "Config"), "Env");
    for (size_t i = 0; i < json_array_size(variables); i++) {
        const char *variable = json_string_value(json_array_get(variables, i));
        if (variable && strchr(variable, '='))
            string_list_add(&instance->image_env, variable);
    }
    struct error error;
    if (config_check_image(instance->config, image, &error) < 0)
        instance_fail(instance, FRAME_BAD_VOLUME, error.message);
    else
        await_volume(instance);
}

static void on_image_found(void *context, const struct api_reply *reply)
{
    struct container_instance *instance = context;
    struct error error;
    if (!reply->failure) {
        take_image(instance, reply->json);
    } else if (reply->status == HTTP_NOT_FOUND && instance->may_pull &&
               !TAKE_AND_LEAVE(instance->has_pulled, true)) {
        trigger_cancel(instance->deadline);
        if (pulls_await(&instance->engine->pulls, config_image(instance->config), &instance->waiter,
                        on_pulled, instance, &error) < 0)
            on_pulled(instance, &error);
    } else {
        instance_fail(instance, reply->status ? FRAME_NO_IMAGE : FRAME_FATAL, reply->failure->message);
    }
}

static void find_image(struct container_instance *instance)
{
    trigger_after(instance->deadline, INSTANCE_START_TIMEOUT_MS);
    api_call(&instance->engine->api, &instance->call, NULL, on_image_found, instance, "/images/%s/json",
             config_image(instance->config));
}

static void on_deadline(void *instance)
{
    instance_fail(instance, FRAME_FATAL, "the container did not start in time");
}

struct container_instance *instance_new(struct engine *engine, json_t *config, struct resources resources,
                                        bool may_pull, loop_fn *changed, void *context)
{
    struct container_instance *instance = NEW(struct container_instance);
    *instance = (struct container_instance){
        .config = json_incref(config),
        .resources = monitor_traits(&engine->monitor).is_gvisor ? resources_for_gvisor(resources)
                                                                : resources_for_starting(resources),
        .tracked = tracked_new(&engine->tracker),
        .changed = changed,
        .context = context,
        .engine = engine,
        .may_pull = may_pull,
        .may_retry = true,
        .deadline = trigger_new(engine->runtime.base, on_deadline, instance),
    };
    find_image(instance);
    return instance;
}

void instance_destroy(struct container_instance *instance)
{
    if (!instance)
        return;
    stop_work(instance);
    trigger_destroy(instance->deadline);
    string_list_release(&instance->image_env);
    json_decref(instance->config);
    json_decref(instance->image);
    free(instance);
}

static bool is_usable(const void *instance)
{
    return ((const struct container_instance *)instance)->state <= INSTANCE_READY;
}

static void discard(void *instance)
{
    instance_destroy(instance);
}

const struct spare_kind instance_spare_kind = {MAX_IDLE_MS, is_usable, discard};

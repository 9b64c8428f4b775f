#include "worker/runtime/engine/box.h"

#include "common/alloc/alloc.h"
#include "common/log/log.h"
#include "worker/guest/channel/frame.h"
#include "worker/runtime/engine/engine_info.h"

enum {
    /* A spare keeps the image that its name meant when it was made. */
    SHELF_LIFE_MS = 600000,
    MAX_COVERS = 64,
};

static void find_image(struct box *box);
static void await_kit(struct box *box);

struct engine_traits yard_traits(const struct yard *yard)
{
    const struct settings *settings = yard->monitor.settings;
    return (struct engine_traits){
        yard->api.is_podman,
        settings->oci_runtime,
        settings->allow_unenforced,
        engine_info_is_gvisor(yard->monitor.info, settings->oci_runtime),
        slice_is(json_slice(json_member(yard->monitor.info, "CgroupVersion")), "2"),
    };
}

static void stop_work(struct box *box)
{
    api_cancel(&box->call);
    waiter_cancel(&box->waiter);
    pulls_drop_unwanted(&box->yard->pulls, blueprint_image(box->blueprint));
    attachment_destroy(TAKE_PTR(box->attachment));
    claim_release(TAKE_PTR(box->claim));
}

static void on_rechecked(void *context, const struct error *outage)
{
    struct box *box = context;
    if (outage) {
        box->refusal = FRAME_FATAL;
        box->failure = *outage;
    }
    box->state = BOX_FAILED;
    box->settled(box->context);
}

/*
 * The owner hears of it only after a ping. If the engine is going down, the worker is unready by then, and
 * does not spend the job's other attempts on it.
 */
void box_fail(struct box *box, enum frame_type refusal, const char *reason)
{
    if (box->state >= BOX_FAILING)
        return;
    box->state = BOX_FAILING;
    box->refusal = refusal;
    error_set(&box->failure, EIO, "%s", reason);
    stop_work(box);
    trigger_cancel(box->deadline);
    monitor_recheck(&box->yard->monitor, &box->waiter, on_rechecked, box);
}

static void fail_in(struct box *box, enum frame_type refusal, const char *what, const struct error *failure)
{
    AUTO_FREE char *reason = alloc_printf("%s: %s", what, failure->message);
    box_fail(box, refusal, reason);
}

static void make_again(struct box *box, const char *reason)
{
    log_debug("making the container %s again: %s", claim_name(box->claim), reason);
    stop_work(box);
    box->state = BOX_PREPARING;
    box->claim = claim_new(&box->yard->claims);
    await_kit(box);
}

/* The usual cause that can be mended is a kit that was pruned, or that another worker is just installing. */
static void retry_or_fail(struct box *box, const char *complaint)
{
    if (!TAKE_AND_LEAVE(box->may_retry, false)) {
        box_fail(box, blueprint_blames_volume(box->blueprint, complaint) ? FRAME_BAD_VOLUME : FRAME_FATAL,
                 complaint);
        return;
    }
    kit_doubt(&box->yard->kit);
    make_again(box, complaint);
}

/* An image's links decide where such mounts land, so what one image shows is kept from the others. */
static const char *covers_key(const struct box *box)
{
    return json_string_value(json_member(box->image, "Id")) ?: blueprint_image(box->blueprint);
}

static void cover_host_mounts(struct box *box, struct slice payload)
{
    AUTO_FREE char *paths = alloc_copy(payload.data, payload.size);
    AUTO_JSON json_t *covers = json_incref(json_member(box->yard->covers, covers_key(box))) ?: json_object();
    json_object_set(box->yard->covers, covers_key(box), covers);
    for (const char *path = paths; path < paths + payload.size; path += strlen(path) + 1)
        if (path[0] == '/' && json_object_size(covers) < MAX_COVERS)
            json_object_set_new(covers, path, json_true());

    AUTO_FREE char *reason = alloc_printf("Podman mounts its host's files at %s; see its mounts.conf", paths);
    if (json_object_size(covers) > box->cover_count)
        make_again(box, reason);
    else
        box_fail(box, FRAME_FATAL, reason);
}

static void greet(struct box *box)
{
    CLEANUP(frame_reader_release) struct frame_reader reader = {0};
    struct slice output = attachment_peek(box->attachment);
    buffer_append(&reader.bytes, output.data, output.size);
    struct frame frame;
    int found = frame_reader_next(&reader, &frame);
    const char *end = attachment_end(box->attachment);

    if (found > 0 && frame.type >= FRAME_BAD_WORKDIR && frame.type <= FRAME_FATAL) {
        AUTO_FREE char *reason = alloc_copy(frame.payload.data, frame.payload.size);
        box_fail(box, frame.type, reason);
    } else if (found > 0 && frame.type == FRAME_HOST_MOUNTS) {
        cover_host_mounts(box, frame.payload);
    } else if (end) {
        retry_or_fail(box, end);
    } else if (found < 0 || (found > 0 && frame.type != FRAME_READY)) {
        box_fail(box, FRAME_FATAL, "the container's first process is not the agent");
    } else if (found > 0) {
        box->state = BOX_READY;
        trigger_cancel(box->deadline);
        box->settled(box->context);
    }
}

static void on_started(void *context, const struct reply *reply)
{
    struct box *box = context;
    if (reply->failure) {
        retry_or_fail(box, reply->failure->message);
        return;
    }
    box->state = BOX_GREETING;
    greet(box);
}

/* While it starts, the answer to that call has the better reason. */
static void on_attachment_changed(void *context)
{
    struct box *box = context;
    const char *end = attachment_end(box->attachment);
    if (box->state == BOX_GREETING) {
        greet(box);
    } else if (end && box->state == BOX_PREPARING) {
        retry_or_fail(box, end);
    } else if (end && box->state == BOX_READY) {
        box_fail(box, FRAME_FATAL, end);
    } else if (box->state == BOX_PREPARING && attachment_is_open(box->attachment)) {
        box->state = BOX_STARTING;
        api_call(&box->yard->api, &box->call, &(struct call_spec){.method = "POST"}, on_started, box,
                 "/containers/%s/start", claim_name(box->claim));
    }
}

/* Attaching comes before starting: no output is missed, and the agent never runs without a worker. */
static void on_created(void *context, const struct reply *reply)
{
    struct box *box = context;
    struct yard *yard = box->yard;
    if (reply->failure)
        retry_or_fail(box, reply->failure->message);
    else
        box->attachment =
            attachment_new(yard->claims.base, &yard->api, claim_name(box->claim), on_attachment_changed, box);
}

static void create(struct box *box)
{
    struct yard *yard = box->yard;
    struct error error;
    char secret[TOKEN_TEXT_SIZE];
    if (token_generate(secret, &error) < 0) {
        box_fail(box, FRAME_FATAL, error.message);
        return;
    }
    AUTO_FREE char *own_dir = alloc_printf("/.sandq-%s", secret);
    const struct kit_place kit = {yard->kit.volume, yard->kit.host_dir, own_dir, yard->kit.masked_paths};
    json_t *covers = json_member(yard->covers, covers_key(box));
    box->cover_count = json_object_size(covers);
    AUTO_JSON json_t *config = blueprint_complete(box->blueprint, box->image, &kit, covers);
    json_object_update_new(json_member(config, "HostConfig"),
                           resources_to_docker(box->resources, *yard->monitor.unenforced));
    claim_create(box->claim, config, on_created, box);
}

/* The courier may have been of another job's image, and have failed for that. */
static void on_kit_settled(void *context, const struct error *failure)
{
    struct box *box = context;
    if (!failure || TAKE_AND_LEAVE(box->may_retry, false))
        await_kit(box);
    else
        fail_in(box, FRAME_FATAL, "cannot put the agent into a volume", failure);
}

static void await_kit(struct box *box)
{
    if (TAKE_AND_LEAVE(box->yard->outages, box->yard->monitor.outages) != box->yard->monitor.outages)
        kit_doubt(&box->yard->kit);
    if (box->yard->kit.host_dir)
        create(box);
    else
        kit_await(&box->yard->kit, blueprint_image(box->blueprint), &box->waiter, on_kit_settled, box);
}

static void on_pulled(void *context, const struct error *failure)
{
    struct box *box = context;
    AUTO_FREE char *what = alloc_printf("cannot pull %s", blueprint_image(box->blueprint));
    if (failure)
        fail_in(box, FRAME_NO_IMAGE, what, failure);
    else
        find_image(box);
}

static void take_image(struct box *box, json_t *image)
{
    box->image = json_incref(image);
    const json_t *variables = json_member(json_member(image, "Config"), "Env");
    for (size_t i = 0; i < json_array_size(variables); i++) {
        const char *variable = json_string_value(json_array_get(variables, i));
        if (variable && strchr(variable, '='))
            string_list_add(&box->image_env, variable);
    }
    struct error error;
    if (blueprint_check_image(box->blueprint, image, &error) < 0)
        box_fail(box, FRAME_BAD_VOLUME, error.message);
    else
        await_kit(box);
}

static void on_image_found(void *context, const struct reply *reply)
{
    struct box *box = context;
    struct error error;
    if (!reply->failure) {
        take_image(box, reply->json);
    } else if (reply->status == HTTP_NOT_FOUND && box->may_pull && !TAKE_AND_LEAVE(box->has_pulled, true)) {
        trigger_cancel(box->deadline);
        if (pulls_await(&box->yard->pulls, blueprint_image(box->blueprint), &box->waiter, on_pulled, box,
                        &error) < 0)
            on_pulled(box, &error);
    } else {
        box_fail(box, reply->status ? FRAME_NO_IMAGE : FRAME_FATAL, reply->failure->message);
    }
}

static void find_image(struct box *box)
{
    trigger_after(box->deadline, BOX_START_TIMEOUT_MS);
    api_call(&box->yard->api, &box->call, &(struct call_spec){.method = "GET"}, on_image_found, box,
             "/images/%s/json", blueprint_image(box->blueprint));
}

static void on_deadline(void *box)
{
    box_fail(box, FRAME_FATAL, "the container did not start in time");
}

struct box *box_new(struct yard *yard, json_t *blueprint, struct resources resources, bool may_pull,
                    loop_fn *settled, void *context)
{
    struct box *box = NEW(struct box);
    *box = (struct box){
        .blueprint = json_incref(blueprint),
        .resources =
            yard_traits(yard).is_gvisor ? resources_for_gvisor(resources) : resources_for_starting(resources),
        .claim = claim_new(&yard->claims),
        .settled = settled,
        .context = context,
        .yard = yard,
        .may_pull = may_pull,
        .may_retry = true,
        .deadline = trigger_new(yard->claims.base, on_deadline, box),
    };
    find_image(box);
    return box;
}

void box_destroy(struct box *box)
{
    if (!box)
        return;
    stop_work(box);
    trigger_destroy(box->deadline);
    string_list_release(&box->image_env);
    json_decref(box->blueprint);
    json_decref(box->image);
    free(box);
}

static bool is_sound(const void *box)
{
    return ((const struct box *)box)->state <= BOX_READY;
}

static void discard(void *box)
{
    box_destroy(box);
}

const struct spare_kind box_spare_kind = {SHELF_LIFE_MS, is_sound, discard};

/*
 * The sandbox gets one end of a socket pair at once. Nothing passes through it until the scout, if one is
 * needed, has reported, the box is ready, and the job's own limits are in force.
 */
#include "worker/runtime/engine/tenancy.h"

#include "common/alloc/alloc.h"
#include "common/log/log.h"
#include "worker/guest/channel/frame.h"
#include "worker/runtime/engine/api/registry.h"
#include "worker/runtime/engine/floor_plan.h"
#include "worker/runtime/engine/libpod.h"

#include <sys/param.h>
#include <sys/socket.h>

enum {
    COMEBACK_INTERVAL_MS = 250,
    WEIGHING_INTERVAL_MS = 2000,
    ROOT_SLACK_BYTES = 8 << 20, /* for what the agent's changes of owner copy into the layer */
    /* gVisor keeps a root's changes in one sparse file, which it lengthens by this much at a time. */
    GVISOR_ROOT_STEP_BYTES = 1 << 30,
};

struct tenancy {
    struct container container;
    struct yard *yard;
    int relay_fd;
    bool is_relaying;
    struct box *box;
    json_t *after_scout; /* the sandbox's blueprint, while the box is the scout */

    struct trigger *comeback; /* looks whether the engine is back */

    bool has_bundles;
    bool is_gvisor;
    struct resources wanted;
    struct trigger *update_check; /* under gVisor, stands in for `update` */
    struct resources accepted;    /* there, the last that was wanted and could be had */
    struct call *update;
    container_updated_fn *updated;
    void *context;

    int64_t root_bytes; /* the most that a writable root may hold */
    struct trigger *weighing_due;
    struct call *weighing;
};

static void hang_up(struct tenancy *tenancy, enum frame_type refusal, const char *reason)
{
    AUTO_BUFFER struct buffer frame = {0};
    frame_append(&frame, refusal, STREAM_SANDBOX, reason, strlen(reason));
    if (!tenancy->is_relaying)
        send(tenancy->relay_fd, frame.data, frame.size, MSG_NOSIGNAL);
    shutdown(tenancy->relay_fd, SHUT_WR);
}

static void on_weighed(void *context, const struct reply *reply)
{
    struct tenancy *tenancy = context;
    if (json_int64(json_member(reply->json, "SizeRw"), 0) <= tenancy->root_bytes) {
        trigger_after(tenancy->weighing_due, WEIGHING_INTERVAL_MS);
        return;
    }
    log_warning("ending %s, whose writable root holds more than its disk_mib", tenancy->container.name);
    box_fail(tenancy->box, FRAME_FATAL, "its root holds more than disk_mib");
}

/* Engines bound a container's layer only on a few file systems. This stops a mistake, but no attack. */
static void weigh_root(void *context)
{
    struct tenancy *tenancy = context;
    api_call(&tenancy->yard->api, &tenancy->weighing, &(struct call_spec){.method = "GET"}, on_weighed,
             tenancy, "/containers/%s/json?size=1", tenancy->container.name);
}

static void start_relaying(struct tenancy *tenancy)
{
    tenancy->is_relaying = true;
    tenancy->container.image_env = string_list_items(&tenancy->box->image_env);
    attachment_relay(tenancy->box->attachment, tenancy->relay_fd);
    if (tenancy->weighing_due)
        trigger_after(tenancy->weighing_due, WEIGHING_INTERVAL_MS);
}

static void on_updated(void *context, const struct reply *reply)
{
    struct tenancy *tenancy = context;
    if (tenancy->box->state != BOX_READY)
        return;
    if (!reply->failure)
        tenancy->box->resources = tenancy->wanted;

    /* With no answer, nobody knows which limits hold. */
    if (reply->failure && (!tenancy->is_relaying || !reply->status))
        box_fail(tenancy->box, FRAME_FATAL, reply->failure->message);
    else if (tenancy->is_relaying)
        tenancy->updated(tenancy->context, reply->failure);
    else
        start_relaying(tenancy);
}

/* Podman has Docker's call for this only from 5.1. */
static void update_resources(struct tenancy *tenancy)
{
    struct api *api = &tenancy->yard->api;
    AUTO_JSON json_t *host = resources_to_docker(tenancy->wanted, tenancy->container.runtime->unenforced);
    AUTO_JSON json_t *body = api->is_podman ? libpod_resources(host) : json_incref(host);
    const struct call_spec spec = {"POST", .json = body, .is_unversioned = api->is_podman};
    api_call(api, &tenancy->update, &spec, on_updated, tenancy, "%s/containers/%s/update",
             api->is_podman ? LIBPOD_PATH : "", tenancy->container.name);
}

static void check_update(void *context)
{
    struct tenancy *tenancy = context;
    struct error error;
    bool fits = resources_check_gvisor(tenancy->box->resources, tenancy->wanted, &error) == 0;
    if (fits)
        tenancy->accepted = tenancy->wanted;
    tenancy->updated(tenancy->context, fits ? NULL : &error);
}

static void on_settled(void *context);

static void replace_box(struct tenancy *tenancy, json_t *blueprint)
{
    struct box *old = tenancy->box;
    tenancy->box = box_new(tenancy->yard, blueprint, tenancy->wanted, old->may_pull, on_settled, tenancy);
    box_destroy(old);
}

/* Nothing has run yet. Failing now would spend the job's attempts on workers that have yet to notice. */
static void await_comeback(void *context)
{
    struct tenancy *tenancy = context;
    const struct monitor *monitor = &tenancy->yard->monitor;
    if (monitor->health == HEALTH_UP)
        replace_box(tenancy, tenancy->box->blueprint);
    else if (monitor_expects_return(monitor))
        trigger_after(tenancy->comeback, COMEBACK_INTERVAL_MS);
    else
        hang_up(tenancy, FRAME_FATAL, monitor->reason.message);
}

static void on_settled(void *context)
{
    struct tenancy *tenancy = context;
    struct box *box = tenancy->box;
    if (box->state == BOX_FAILED && !tenancy->is_relaying && tenancy->yard->monitor.health == HEALTH_DOWN) {
        api_cancel(&tenancy->update);
        await_comeback(tenancy);
    } else if (box->state == BOX_FAILED) {
        hang_up(tenancy, box->refusal, box->failure.message);
    } else if (tenancy->after_scout) {
        AUTO_JSON json_t *blueprint = TAKE_PTR(tenancy->after_scout);
        replace_box(tenancy, blueprint);
    } else {
        snprintf(tenancy->container.name, sizeof tenancy->container.name, "%s", claim_name(box->claim));
        if (tenancy->is_gvisor || resources_equal(box->resources, tenancy->wanted))
            start_relaying(tenancy);
        else
            update_resources(tenancy);
    }
}

static bool refuse_bad_spec(struct tenancy *tenancy, const struct sandbox_spec *spec)
{
    struct error error;
    if (!registry_is_image_name(spec->image))
        hang_up(tenancy, FRAME_NO_IMAGE, "that is not the name of an image");
    else if (floor_plan_check_mounts(spec, &error) < 0)
        hang_up(tenancy, FRAME_BAD_VOLUME, error.message);
    else if (tenancy->is_gvisor && floor_plan_has_subpath(spec))
        hang_up(tenancy, FRAME_BAD_VOLUME, "gVisor cannot show that a subpath stays within its volume");
    else if (floor_plan_check_workdir(spec, &error) < 0)
        hang_up(tenancy, FRAME_BAD_WORKDIR, error.message);
    else
        return false;
    return true;
}

static void on_spare_settled(void *spares)
{
    spares_weed(spares);
}

static void restock(struct yard *yard, const char *design, json_t *blueprint, struct resources resources)
{
    struct spares *spares = &yard->spares;
    for (size_t count = spares_note_request(spares, design); count > 0; count--)
        spares_add(spares, design, box_new(yard, blueprint, resources, false, on_spare_settled, spares));
}

static void find_box(struct tenancy *tenancy, const struct sandbox_spec *spec)
{
    struct yard *yard = tenancy->yard;
    const struct engine_traits traits = yard_traits(yard);
    AUTO_JSON json_t *blueprint = blueprint_for_sandbox(spec, &traits);
    if (floor_plan_has_subpath(spec)) {
        tenancy->after_scout = blueprint;
        blueprint = blueprint_for_scout(spec, &traits);
    }

    /* This makes the limits part of a spare's design, where they cannot change later. */
    if (tenancy->is_gvisor)
        json_object_update_new(
            json_member(blueprint, "HostConfig"),
            resources_to_docker(resources_for_gvisor(tenancy->wanted), *yard->monitor.unenforced));

    /* A GPU is leased to this sandbox alone, and a subpath may be another folder by the next job. */
    bool can_be_spare = spec->is_stateless && !tenancy->after_scout && !(spec->gpus && *spec->gpus);
    AUTO_FREE char *design = can_be_spare ? json_dumps(blueprint, JSON_COMPACT) : NULL;
    struct box *box = design ? spares_take(&yard->spares, design) : NULL;
    box = tenancy->box = box ? box : box_new(yard, blueprint, tenancy->wanted, false, on_settled, tenancy);
    box->may_pull = !spec->never_pull;
    box->settled = on_settled;
    box->context = tenancy;
    snprintf(tenancy->container.name, sizeof tenancy->container.name, "%s", claim_name(box->claim));
    if (box->state == BOX_READY)
        on_settled(tenancy);
    if (design && !spec->never_pull)
        restock(yard, design, blueprint, tenancy->wanted);
}

/* Another OCI runtime may hide the counters that the agent judges by, and it was allowed to do without. */
static unsigned unenforced_in(const struct sandbox_spec *spec, const struct engine_traits *traits)
{
    bool may_be_unmetered = (traits->oci_runtime || traits->is_gvisor) && traits->allows_unenforced;
    return (spec->writable_root ? LIMIT_BIT(LIMIT_DISK_MIB) : 0) |
           (may_be_unmetered ? engine_traits_unmetered(traits) : 0);
}

/* Under gVisor, the container is made for the most that a compile or a session's later job may ask for. */
static struct resources first_resources(const struct sandbox_spec *spec, const struct yard *yard)
{
    struct limits limits = spec->limits;
    int64_t *limit = limits.of;
    if (yard_traits(yard).is_gvisor) {
        limit[LIMIT_MEMORY_MIB] = MAX(limit[LIMIT_MEMORY_MIB], limit[LIMIT_COMPILE_MEMORY_MIB]);
        limit[LIMIT_PIDS] = MAX(limit[LIMIT_PIDS], yard->monitor.settings->max_pids);
    }
    return resources_of(&limits, spec_has_bundles(spec));
}

int tenancy_create(struct runtime *runtime, struct yard *yard, const struct sandbox_spec *spec,
                   struct container **container, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return error_errno(error, "cannot make a channel");

    const struct engine_traits traits = yard_traits(yard);
    struct tenancy *tenancy = NEW(struct tenancy);
    *tenancy = (struct tenancy){
        .container.runtime = runtime,
        .container.channel_fd = ends[0],
        .container.start_ms = yard->monitor.settings->pull_timeout_ms + 2L * BOX_START_TIMEOUT_MS,
        .container.unenforced = unenforced_in(spec, &traits),
        .yard = yard,
        .relay_fd = ends[1],
        .comeback = trigger_new(runtime->base, await_comeback, tenancy),
        .has_bundles = spec_has_bundles(spec),
        .is_gvisor = traits.is_gvisor,
        .wanted = first_resources(spec, yard),
        .update_check = trigger_new(runtime->base, check_update, tenancy),
        .accepted = resources_of(&spec->limits, spec_has_bundles(spec)),
        .root_bytes = (spec->limits.of[LIMIT_DISK_MIB] << 20) + ROOT_SLACK_BYTES +
                      (traits.is_gvisor ? GVISOR_ROOT_STEP_BYTES : 0),
        .weighing_due = spec->writable_root ? trigger_new(runtime->base, weigh_root, tenancy) : NULL,
    };
    if (!refuse_bad_spec(tenancy, spec))
        find_box(tenancy, spec);
    *container = &tenancy->container;
    return 0;
}

static void change_resources(struct tenancy *tenancy, struct resources wanted, container_updated_fn *updated,
                             void *context)
{
    tenancy->wanted = wanted;
    tenancy->updated = updated;
    tenancy->context = context;
    if (tenancy->is_gvisor)
        trigger_soon(tenancy->update_check);
    else
        update_resources(tenancy);
}

void tenancy_update(struct container *container, const struct limits *limits, container_updated_fn *updated,
                    void *context)
{
    struct tenancy *tenancy = (struct tenancy *)container;
    change_resources(tenancy, resources_of(limits, tenancy->has_bundles), updated, context);
}

bool tenancy_reserve_input(struct container *container, int64_t bytes, container_updated_fn *updated,
                           void *context)
{
    struct tenancy *tenancy = (struct tenancy *)container;
    struct resources now = tenancy->is_gvisor ? tenancy->accepted : tenancy->box->resources;
    struct resources wanted = resources_with_input(now, bytes);
    if (resources_equal(wanted, now))
        return false;
    change_resources(tenancy, wanted, updated, context);
    return true;
}

void tenancy_destroy(struct container *container)
{
    struct tenancy *tenancy = (struct tenancy *)container;
    api_cancel(&tenancy->update);
    api_cancel(&tenancy->weighing);
    trigger_destroy(tenancy->weighing_due);
    trigger_destroy(tenancy->comeback);
    trigger_destroy(tenancy->update_check);
    box_destroy(tenancy->box);
    json_decref(tenancy->after_scout);
    close(tenancy->relay_fd);
    close(container->channel_fd);
    free(tenancy);
}

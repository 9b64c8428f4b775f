/*
 * The API reaches a volume only through a container. The courier is one that never runs. It has the volume at
 * a path that no image can foresee, since an engine fills an empty volume with what the image has there.
 */
#include "worker/runtime/engine/agent_volume.h"

#include "common/alloc/alloc.h"
#include "worker/runtime/engine/agent_archive.h"

int kit_open(struct kit *kit, struct claims *claims, struct error *error)
{
    *kit = (struct kit){.claims = claims};
    if (kit_archive_build(&kit->tar, error) < 0)
        return -error->number;
    char digest[SHA256_TEXT_SIZE];
    sha256_text(buffer_slice(&kit->tar), digest);
    kit->volume = alloc_printf("sandq-agent-%.32s", digest);
    return 0;
}

void kit_close(struct kit *kit)
{
    api_cancel(&kit->call);
    claim_release(TAKE_PTR(kit->courier));
    buffer_release(&kit->tar);
    free(TAKE_PTR(kit->volume));
    json_decref(TAKE_PTR(kit->masked_paths));
    kit_doubt(kit);
}

void kit_doubt(struct kit *kit)
{
    free(TAKE_PTR(kit->host_dir));
}

static void finish(struct kit *kit, const struct error *failure)
{
    claim_release(TAKE_PTR(kit->courier));
    waiters_wake(&kit->waiters, failure);
}

static void on_located(void *context, const struct reply *reply)
{
    struct kit *kit = context;
    const char *host_dir = json_string_value(json_member(reply->json, "Mountpoint"));
    kit->host_dir = host_dir ? alloc_string(host_dir) : NULL;
    finish(kit, host_dir ? NULL : reply->failure ?: &(struct error){EPROTO, "the volume has no folder"});
}

static void on_filled(void *context, const struct reply *reply)
{
    struct kit *kit = context;
    if (reply->failure)
        finish(kit, reply->failure);
    else
        api_call(kit->claims->api, &kit->call, &(struct call_spec){.method = "GET"}, on_located, kit,
                 "/volumes/%s", kit->volume);
}

static void on_looked(void *context, const struct reply *reply)
{
    struct kit *kit = context;
    const char *courier = claim_name(kit->courier);
    if (reply->status == HTTP_NOT_FOUND)
        api_call(kit->claims->api, &kit->call, &(struct call_spec){"PUT", .tar = buffer_slice(&kit->tar)},
                 on_filled, kit, "/containers/%s/archive?path=/%s", courier, courier);
    else
        on_filled(kit, reply);
}

static void look_for_kit(struct kit *kit)
{
    const char *courier = claim_name(kit->courier);
    api_call(kit->claims->api, &kit->call, &(struct call_spec){.method = "HEAD"}, on_looked, kit,
             "/containers/%s/archive?path=/%s/" KIT_LAST_FILE, courier, courier);
}

static void on_courier_inspected(void *context, const struct reply *reply)
{
    struct kit *kit = context;
    kit->masked_paths = json_incref(json_member(json_member(reply->json, "HostConfig"), "MaskedPaths"));
    if (json_array_size(kit->masked_paths) > 0)
        look_for_kit(kit);
    else
        finish(kit,
               reply->failure ?: &(struct error){EPROTO, "the engine does not say which paths it masks"});
}

/* Podman adds a container's masked paths to its own. Docker replaces its own, which the courier shows. */
static void on_courier_created(void *context, const struct reply *reply)
{
    struct kit *kit = context;
    json_decref(TAKE_PTR(kit->masked_paths));
    if (reply->failure)
        finish(kit, reply->failure);
    else if (kit->claims->api->is_podman)
        look_for_kit(kit);
    else
        api_call(kit->claims->api, &kit->call, &(struct call_spec){.method = "GET"}, on_courier_inspected,
                 kit, "/containers/%s/json", claim_name(kit->courier));
}

void kit_await(struct kit *kit, const char *image, struct waiter *waiter, woken_fn *woken, void *context)
{
    waiters_add(&kit->waiters, waiter, woken, context);
    if (kit->courier)
        return;
    kit_doubt(kit);
    kit->courier = claim_new(kit->claims);
    AUTO_JSON json_t *config = alloc_checked(
        json_pack("{ss ss ss ss s[s] s{ss s[o]}}", "Image", image, "StopSignal", "SIGKILL", "WorkingDir", "/",
                  "User", "0:0", "Entrypoint", "/never-runs", "HostConfig", "NetworkMode", "none", "Binds",
                  json_sprintf("%s:/%s:rw", kit->volume, claim_name(kit->courier))));
    claim_create(kit->courier, config, on_courier_created, kit);
}

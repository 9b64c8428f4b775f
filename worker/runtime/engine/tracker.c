#include "worker/runtime/engine/tracker.h"

#include "common/alloc/alloc.h"
#include "common/log/log.h"
#include "common/loop/loop.h"
#include "worker/runtime/engine/api/libpod.h"

#include <inttypes.h>

#define LABEL_NAMESPACE "sandq.namespace"
#define LABEL_OWNER "sandq.owner"
#define NAME_PREFIX "sandq-"

enum {
    /* An engine refuses to remove what it is removing by itself, or what is just starting. */
    RETRY_MS = 100,
    MAX_TRIES = 100,
};

struct tracked_container {
    struct container_tracker *tracker;
    struct map_entry entry;
    char *name;
    bool may_exist, is_released;
    struct api_call *call;
    reply_fn *created;
    void *context;
    struct trigger *retry;
    int tries;
};

DEFINE_CLEANUP(FILE *, fclose)
DEFINE_CLEANUP(char *, curl_free)

/* The owner is a token in the state folder. The folder's path may be the same for workers in containers. */
static int read_owner(const char *state_dir, char owner[TOKEN_TEXT_SIZE], struct error *error)
{
    AUTO_FREE char *path = alloc_printf("%s/engine-owner", state_dir);
    CLEANUP(fclose_at) FILE *file = fopen(path, "a+e");
    if (!file)
        return error_errno(error, "cannot open %s", path);
    if (fgets(owner, TOKEN_TEXT_SIZE, file))
        return 0;
    if (token_generate(owner, error) < 0)
        return -error->number;
    return fputs(owner, file) < 0 || fflush(file) != 0 ? error_errno(error, "cannot write %s", path) : 0;
}

int tracker_open(struct container_tracker *tracker, struct event_base *base, struct api *api,
                 const struct settings *settings, struct error *error)
{
    char owner[TOKEN_TEXT_SIZE];
    *tracker = (struct container_tracker){.base = base, .api = api, .needs_sweep = true};
    if (token_generate(tracker->token, error) < 0 ||
        (settings->state_dir && read_owner(settings->state_dir, owner, error) < 0))
        return -error->number;
    tracker->labels = json_pack("{ss ss ss}", LABEL_NAMESPACE, settings->namespace, LABEL_WORKER,
                                settings->id, LABEL_OWNER, settings->state_dir ? owner : settings->id);
    return tracker->labels ? 0 : error_set(error, EINVAL, "the state folder's engine-owner is damaged");
}

static void tracked_free(struct tracked_container *tracked)
{
    map_remove(&tracked->tracker->by_name, &tracked->entry);
    api_cancel(&tracked->call);
    trigger_destroy(tracked->retry);
    free(tracked->name);
    free(tracked);
}

void tracker_close(struct container_tracker *tracker)
{
    api_cancel(&tracker->listing);
    for (struct tracked_container *tracked; (tracked = map_any(&tracker->by_name));)
        tracked_free(tracked);
    json_decref(tracker->labels);
}

static void on_removed(void *context, const struct api_reply *reply)
{
    struct tracked_container *tracked = context;
    bool is_gone = !reply->failure || reply->status == HTTP_NOT_FOUND;
    if (!is_gone && reply->status && ++tracked->tries < MAX_TRIES) {
        trigger_after(tracked->retry, RETRY_MS);
        return;
    }
    if (!is_gone && reply->status)
        log_warning("cannot remove the container %s: %s", tracked->name, reply->failure->message);
    tracked->tracker->needs_sweep |= !is_gone;
    tracked_free(tracked);
}

static void remove_container(void *context)
{
    struct tracked_container *tracked = context;
    api_call(tracked->tracker->api, &tracked->call, &(struct call_spec){.method = "DELETE"}, on_removed,
             tracked, "/containers/%s?force=1&v=1", tracked->name);
}

static struct tracked_container *add_tracked(struct container_tracker *tracker, char *name)
{
    struct tracked_container *tracked = NEW(struct tracked_container);
    *tracked = (struct tracked_container){.tracker = tracker,
                                          .retry = trigger_new(tracker->base, remove_container, tracked)};
    tracked->name = name;
    alloc_require(map_insert(&tracker->by_name, &tracked->entry, name, tracked));
    return tracked;
}

struct tracked_container *tracked_new(struct container_tracker *tracker)
{
    return add_tracked(tracker,
                       alloc_printf(NAME_PREFIX "%s-%" PRIu64, tracker->token, ++tracker->last_number));
}

const char *tracked_name(const struct tracked_container *tracked)
{
    return tracked->name;
}

static void on_created(void *context, const struct api_reply *reply)
{
    struct tracked_container *tracked = context;
    if (tracked->is_released)
        remove_container(tracked);
    else
        tracked->created(tracked->context, reply);
}

void tracked_create(struct tracked_container *tracked, json_t *config, reply_fn *created, void *context)
{
    tracked->may_exist = true;
    tracked->created = created;
    tracked->context = context;
    json_object_set(config, "Labels", tracked->tracker->labels);
    struct api *api = tracked->tracker->api;
    AUTO_JSON json_t *body = api->is_podman ? libpod_from_config(config, tracked->name) : json_incref(config);
    const struct call_spec spec = {"POST", .json = body, .prefix = api->is_podman ? LIBPOD_PATH : NULL};
    api_call(api, &tracked->call, &spec, on_created, tracked, "/containers/create?name=%s", tracked->name);
}

/* A creation under way is left to finish, or the container would appear after its removal. */
void tracked_release(struct tracked_container *tracked)
{
    if (!tracked)
        return;
    tracked->is_released = true;
    if (!tracked->may_exist)
        tracked_free(tracked);
    else if (!tracked->call)
        remove_container(tracked);
}

static void on_listed(void *context, const struct api_reply *reply)
{
    struct container_tracker *tracker = context;
    tracker->needs_sweep |= reply->failure != NULL;
    for (size_t i = 0; i < json_array_size(reply->json); i++) {
        const json_t *names = json_member(json_array_get(reply->json, i), "Names");
        const char *name = json_string_value(json_array_get(names, 0));
        if (!name || strncmp(name, "/" NAME_PREFIX, strlen("/" NAME_PREFIX)) != 0 ||
            map_find(&tracker->by_name, name + 1))
            continue;
        log_debug("removing the leftover container %s", name + 1);
        remove_container(add_tracked(tracker, alloc_string(name + 1)));
    }
}

static json_t *label_filter(const struct container_tracker *tracker, const char *label)
{
    return json_sprintf("%s=%s", label, json_member_string(tracker->labels, label));
}

void tracker_sweep(struct container_tracker *tracker)
{
    if (tracker->listing)
        return;
    tracker->needs_sweep = false;
    AUTO_JSON json_t *filters = json_pack("{s[oo]}", "label", label_filter(tracker, LABEL_NAMESPACE),
                                          label_filter(tracker, LABEL_OWNER));
    AUTO_FREE char *text = alloc_checked(json_dumps(filters, JSON_COMPACT));
    CLEANUP(curl_free_at) char *query = alloc_checked(curl_easy_escape(NULL, text, 0));
    api_call(tracker->api, &tracker->listing, NULL, on_listed, tracker, "/containers/json?all=1&filters=%s",
             query);
}

bool tracker_is_empty(const struct container_tracker *tracker)
{
    return tracker->by_name.count == 0 && !tracker->listing;
}

bool tracker_may_have_leftovers(const struct container_tracker *tracker)
{
    return tracker->last_number > 0 && (tracker->needs_sweep || !tracker_is_empty(tracker));
}

#include "worker/runtime/engine/claims.h"

#include "common/alloc/alloc.h"
#include "common/log/log.h"
#include "common/loop/loop.h"
#include "worker/runtime/engine/libpod.h"

#include <inttypes.h>

#define LABEL_NAMESPACE "sandq.namespace"
#define LABEL_OWNER "sandq.owner"
#define NAME_PREFIX "sandq-"

enum {
    /* An engine refuses to remove what it is removing by itself, or what is just starting. */
    RETRY_MS = 100,
    MAX_TRIES = 100,
};

struct claim {
    struct claims *claims;
    struct map_entry entry;
    char *name;
    bool may_exist, is_released;
    struct call *call;
    reply_fn *created;
    void *context;
    struct trigger *retry;
    int tries;
};

DEFINE_CLEANUP(FILE *, fclose)

/* Not the folder's path: workers in containers of their own may all have the same. */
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

int claims_open(struct claims *claims, struct event_base *base, struct api *api,
                const struct settings *settings, struct error *error)
{
    char owner[TOKEN_TEXT_SIZE];
    *claims = (struct claims){.base = base, .api = api, .needs_sweep = true};
    if (token_generate(claims->token, error) < 0 ||
        (settings->state_dir && read_owner(settings->state_dir, owner, error) < 0))
        return -error->number;
    claims->labels = json_pack("{ss ss ss}", LABEL_NAMESPACE, settings->namespace, LABEL_WORKER, settings->id,
                               LABEL_OWNER, settings->state_dir ? owner : settings->id);
    return claims->labels ? 0 : error_set(error, EINVAL, "the state folder's engine-owner is damaged");
}

static void claim_free(struct claim *claim)
{
    map_remove(&claim->claims->by_name, &claim->entry);
    api_cancel(&claim->call);
    trigger_destroy(claim->retry);
    free(claim->name);
    free(claim);
}

void claims_close(struct claims *claims)
{
    api_cancel(&claims->listing);
    for (struct claim *claim; (claim = map_any(&claims->by_name));)
        claim_free(claim);
    json_decref(claims->labels);
}

static void on_removed(void *context, const struct reply *reply)
{
    struct claim *claim = context;
    bool is_gone = !reply->failure || reply->status == HTTP_NOT_FOUND;
    if (!is_gone && reply->status && ++claim->tries < MAX_TRIES) {
        trigger_after(claim->retry, RETRY_MS);
        return;
    }
    if (!is_gone && reply->status)
        log_warning("cannot remove the container %s: %s", claim->name, reply->failure->message);
    claim->claims->needs_sweep |= !is_gone;
    claim_free(claim);
}

static void remove_container(void *context)
{
    struct claim *claim = context;
    api_call(claim->claims->api, &claim->call, &(struct call_spec){.method = "DELETE"}, on_removed, claim,
             "/containers/%s?force=1&v=1", claim->name);
}

static struct claim *add_claim(struct claims *claims, char *name)
{
    struct claim *claim = NEW(struct claim);
    *claim = (struct claim){.claims = claims, .retry = trigger_new(claims->base, remove_container, claim)};
    claim->name = name;
    alloc_require(map_insert(&claims->by_name, &claim->entry, name, claim));
    return claim;
}

struct claim *claim_new(struct claims *claims)
{
    return add_claim(claims, alloc_printf(NAME_PREFIX "%s-%" PRIu64, claims->token, ++claims->last_number));
}

const char *claim_name(const struct claim *claim)
{
    return claim->name;
}

static void on_created(void *context, const struct reply *reply)
{
    struct claim *claim = context;
    if (claim->is_released)
        remove_container(claim);
    else
        claim->created(claim->context, reply);
}

void claim_create(struct claim *claim, json_t *config, reply_fn *created, void *context)
{
    claim->may_exist = true;
    claim->created = created;
    claim->context = context;
    json_object_set(config, "Labels", claim->claims->labels);
    struct api *api = claim->claims->api;
    AUTO_JSON json_t *body = api->is_podman ? libpod_from_config(config, claim->name) : json_incref(config);
    const struct call_spec spec = {"POST", .json = body, .is_unversioned = api->is_podman};
    api_call(api, &claim->call, &spec, on_created, claim, "%s/containers/create?name=%s",
             api->is_podman ? LIBPOD_PATH : "", claim->name);
}

/* A creation under way is left to finish, or the container would appear after its removal. */
void claim_release(struct claim *claim)
{
    if (!claim)
        return;
    claim->is_released = true;
    if (!claim->may_exist)
        claim_free(claim);
    else if (!claim->call)
        remove_container(claim);
}

static void on_listed(void *context, const struct reply *reply)
{
    struct claims *claims = context;
    claims->needs_sweep |= reply->failure != NULL;
    for (size_t i = 0; i < json_array_size(reply->json); i++) {
        const json_t *names = json_member(json_array_get(reply->json, i), "Names");
        const char *name = json_string_value(json_array_get(names, 0));
        if (!name || strncmp(name, "/" NAME_PREFIX, strlen("/" NAME_PREFIX)) != 0 ||
            map_find(&claims->by_name, name + 1))
            continue;
        log_debug("removing the leftover container %s", name + 1);
        remove_container(add_claim(claims, alloc_string(name + 1)));
    }
}

static json_t *label_filter(const struct claims *claims, const char *label)
{
    return json_sprintf("%s=%s", label, json_string_value(json_member(claims->labels, label)));
}

void claims_sweep(struct claims *claims)
{
    if (claims->listing)
        return;
    claims->needs_sweep = false;
    AUTO_JSON json_t *filters = json_pack("{s[oo]}", "label", label_filter(claims, LABEL_NAMESPACE),
                                          label_filter(claims, LABEL_OWNER));
    AUTO_FREE char *text = alloc_checked(json_dumps(filters, JSON_COMPACT));
    AUTO_FREE char *query = api_escape(text);
    api_call(claims->api, &claims->listing, &(struct call_spec){.method = "GET"}, on_listed, claims,
             "/containers/json?all=1&filters=%s", query);
}

bool claims_are_settled(const struct claims *claims)
{
    return claims->by_name.count == 0 && !claims->listing;
}

bool claims_may_be_left(const struct claims *claims)
{
    return claims->last_number > 0 && (claims->needs_sweep || !claims_are_settled(claims));
}

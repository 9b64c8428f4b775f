#include "worker/services/blobs/blobs.h"

#include "common/alloc/alloc.h"
#include "common/base/variable.h"
#include "common/log/log.h"
#include "worker/services/blobs/store/folder_store.h"
#include "worker/services/blobs/store/keys.h"
#include "worker/services/blobs/store/s3_store.h"
#include "worker/services/network/fetch_rules.h"

#include <curl/curl.h>
#include <sys/param.h>

enum {
    FIRST_PASS_MS = 60000,
    MIN_PERIOD_MS = 500,
    MAX_PERIOD_MS = 3600000,
    PASSES_PER_TTL = 4,
};

/* Deletes expired objects from the blob store at intervals. Every worker does this. */
struct blob_expiry {
    struct background_op op;
    struct blob_store *store;
    struct trigger *due;
    bool has_begun, was_failing;
    struct error failure; /* the last of this pass; its number is 0 if none */
};

/* An object that cannot be deleted does not stop the pass. */
static int on_object(void *context, const struct listed_object *object, UNUSED struct error *error)
{
    struct blob_expiry *expiry = context;
    struct blob_store *store = expiry->store;
    struct error failure;
    if (object->is_expired && key_is_ours(object->key) &&
        store->driver->remove_expired(store, object->key, &expiry->op.stop, &failure) < 0)
        expiry->failure = failure;
    return 0;
}

static void delete_expired(struct background_op *op)
{
    struct blob_expiry *expiry = (struct blob_expiry *)op;
    struct error failure;
    expiry->failure.number = 0;
    const struct store_listing everything = {KEY_ROOT, on_object, expiry};
    if (expiry->store->driver->list(expiry->store, &everything, &op->stop, &failure) < 0)
        expiry->failure = failure;
}

static int64_t period_ms(const struct blob_store *store)
{
    return MAX(MIN(store->ttl_ms / PASSES_PER_TTL, MAX_PERIOD_MS), MIN_PERIOD_MS);
}

static void on_pass_done(void *context)
{
    struct blob_expiry *expiry = context;
    bool is_failing = expiry->failure.number != 0;
    if (!TAKE_AND_LEAVE(expiry->was_failing, is_failing) && is_failing)
        log_warning("expired blobs are not being deleted: %s", expiry->failure.message);
    trigger_after(expiry->due, period_ms(expiry->store));
}

static void on_due(void *context)
{
    struct blob_expiry *expiry = context;
    expiry->has_begun = true;
    background_op_run(&expiry->op);
}

static struct blob_expiry *expiry_new(struct background_ops *ops, struct blob_store *store)
{
    static const struct background_op_kind kind = {.size = sizeof(struct blob_expiry),
                                                   .work = delete_expired};
    struct blob_expiry *expiry = background_op_new(ops, &kind);
    expiry->store = store;
    expiry->due = trigger_new(ops->base, on_due, expiry);
    background_op_await(&expiry->op, on_pass_done, expiry);
    trigger_after(expiry->due, MIN(period_ms(store), FIRST_PASS_MS));
    return expiry;
}

void blobs_note_use(struct blobs *blobs)
{
    if (!blobs->expiry->has_begun)
        trigger_after(blobs->expiry->due, 0);
}

#define FOLDER_SCHEME "file://"

DEFINE_CLEANUP(struct blobs *, blobs_close)

/* The default blob store of a local worker, or NULL if the user has no home. */
static struct blob_store *own_store(const struct settings *settings)
{
    const char *caches = variable_value("XDG_CACHE_HOME"), *home = variable_value("HOME");
    AUTO_FREE char *path = caches ? alloc_printf("%s/sandq/blobs", caches)
                           : home ? alloc_printf("%s/.cache/sandq/blobs", home)
                                  : NULL;
    return path ? folder_store_new(path, settings->blob_ttl_ms) : NULL;
}

static int open_store(const struct settings *settings, struct blob_store **store, struct error *error)
{
    const char *url = settings->blobs;
    if (!url || strcmp(url, "none") == 0) {
        *store = !url && settings->own_blobs ? own_store(settings) : NULL;
        return 0;
    }
    if (text_starts_with(url, S3_SCHEME))
        return s3_store_open(settings, store, error);
    if (!text_starts_with(url, FOLDER_SCHEME) || !url[strlen(FOLDER_SCHEME)])
        return error_set(error, EINVAL, "'%s' is not file://DIR, s3://BUCKET[/PREFIX] or none", url);
    const char *path = url + strlen(FOLDER_SCHEME);
    if (folder_store_check(path, error) < 0)
        return -error->number;
    *store = folder_store_new(path, settings->blob_ttl_ms);
    return 0;
}

int blobs_open(struct event_base *base, const struct settings *settings, struct blobs **blobs,
               struct error *error)
{
    CLEANUP(blobs_close_at) struct blobs *made = NEW(struct blobs);
    made->settings = settings;
    background_ops_init(&made->background_ops, base);
    /* The default is not /tmp, which is often in memory. */
    made->spool_budget.folder = settings->spool_dir ?: settings->state_dir ?: variable_value("TMPDIR") ?: "/var/tmp";
    made->spool_budget.max_bytes = settings->max_spool_mib << 20;
    made->max_blob_bytes = MIN(settings->max_blob_mib, settings->max_spool_mib) << 20;
    /* libcurl is set up before any thread starts. That takes milliseconds, so it is skipped if unused. */
    made->uses_curl = settings->blobs || settings->fetch_host.count > 0;
    if (made->uses_curl)
        alloc_require(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
    if (fetch_rules_parse(settings, &made->fetch_rules, error) < 0)
        return -error->number;
    if (open_store(settings, &made->store, error) < 0)
        return error_wrap(error, "--blobs");
    if (made->store)
        made->expiry = expiry_new(&made->background_ops, made->store);
    *blobs = TAKE_PTR(made);
    return 0;
}

void blobs_close(struct blobs *blobs)
{
    if (!blobs)
        return;
    if (blobs->expiry) {
        trigger_destroy(blobs->expiry->due);
        background_op_destroy(&blobs->expiry->op);
    }
    background_ops_release(&blobs->background_ops);
    if (blobs->store)
        blobs->store->driver->close(blobs->store);
    rules_release(&blobs->fetch_rules);
    if (blobs->uses_curl)
        curl_global_cleanup();
    free(blobs);
}

bool blobs_has_store(const struct blobs *blobs)
{
    return blobs->store != NULL;
}

static enum problem_code code_of(int number)
{
    switch (number) {
    case ENOENT:
        return PROBLEM_NOT_FOUND;
    case EINVAL:
        return PROBLEM_INVALID_JOB;
    case EFBIG:
        return PROBLEM_TOO_LARGE;
    case ENOSPC:
        return PROBLEM_NO_SPACE;
    case ENOBUFS:
        return PROBLEM_NO_CAPACITY;
    case EBADMSG:
        return PROBLEM_INTERNAL;
    default:
        return PROBLEM_RUNTIME_FAILURE;
    }
}

bool blobs_explain(const struct error *error, struct problem *problem)
{
    return problem_set(problem, code_of(error->number), NULL, "%s", error->message);
}

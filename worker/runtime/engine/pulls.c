#include "worker/runtime/engine/pulls.h"

#include "common/alloc/alloc.h"
#include "common/log/log.h"
#include "worker/runtime/engine/api/registry.h"

struct pull {
    struct pulls *pulls;
    struct map_entry entry;
    char *image;
    struct api_call *call;
    struct waiters waiters;
};

static void pull_free(struct pull *pull)
{
    api_cancel(&pull->call);
    free(pull->image);
    free(pull);
}

/* Once it has begun, a pull reports its failure in the last line of a stream with status 200. */
static int check_reply(const struct pull *pull, const struct api_reply *reply, struct error *error)
{
    if (reply->failure && reply->failure->number == ETIMEDOUT)
        return error_set(error, ETIMEDOUT, "it took longer than --pull-timeout-ms, which is %lld",
                         (long long)pull->pulls->settings->pull_timeout_ms);
    if (reply->failure)
        return error_set(error, reply->failure->number, "%s", reply->failure->message);
    const char *start = reply->body.data, *end = start + reply->body.size;
    const char *newline = end > start ? memrchr(start, '\n', reply->body.size - 1) : NULL;
    start = newline ? newline : start;
    AUTO_JSON json_t *last = json_text_parse((struct slice){start, (size_t)(end - start)}, error);
    const json_t *reason =
        json_member(json_member(last, "errorDetail"), "message") ?: json_member(last, "error");
    return json_is_string(reason) ? error_set(error, EIO, "%s", json_string_value(reason)) : 0;
}

static void on_pulled(void *context, const struct api_reply *reply)
{
    struct pull *pull = context;
    struct error error;
    bool failed = check_reply(pull, reply, &error) < 0;
    map_remove(&pull->pulls->by_image, &pull->entry);
    waiters_wake(&pull->waiters, failed ? &error : NULL);
    pull_free(pull);
}

static struct pull *start_pull(struct pulls *pulls, const char *image, struct error *error)
{
    /* The file is read for each pull, since many registries' passwords last only hours. */
    AUTO_JSON json_t *config = NULL;
    if (registry_read_config(pulls->settings->registry_auth, &config, error) < 0)
        return NULL;
    AUTO_FREE char *header = registry_auth_header(config, image);

    struct pull *pull = NEW(struct pull);
    *pull = (struct pull){.pulls = pulls, .image = alloc_string(image)};
    alloc_require(map_insert(&pulls->by_image, &pull->entry, pull->image, pull));
    log_info("pulling %s", image);
    /* With no tag, an engine pulls them all. */
    const struct call_spec spec = {"POST", .header = header, .timeout_ms = pulls->settings->pull_timeout_ms};
    api_call(pulls->api, &pull->call, &spec, on_pulled, pull, "/images/create?fromImage=%s%s", image,
             registry_is_pinned(image) ? "" : "&tag=latest");
    return pull;
}

int pulls_await(struct pulls *pulls, const char *image, struct waiter *waiter, woken_fn *woken, void *context,
                struct error *error)
{
    struct pull *pull = map_find(&pulls->by_image, image);
    if (!pull && !(pull = start_pull(pulls, image, error)))
        return -error->number;
    waiters_add(&pull->waiters, waiter, woken, context);
    return 0;
}

void pulls_drop_unwanted(struct pulls *pulls, const char *image)
{
    struct pull *pull = map_find(&pulls->by_image, image);
    if (pull && LIST_EMPTY(&pull->waiters)) {
        map_remove(&pulls->by_image, &pull->entry);
        pull_free(pull);
    }
}

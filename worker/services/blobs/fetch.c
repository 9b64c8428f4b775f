/*
 * The first URL and every redirect are treated alike: the host is checked and looked up once, its addresses
 * are checked, and libcurl is told to connect to those that pass, however it reads the URL.
 */
#include "worker/services/blobs/fetch.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/http/url.h"
#include "worker/services/blobs/store/http_transfer.h"
#include "worker/services/network/fetch_rules.h"

#include <inttypes.h>
#include <sys/param.h>

#define PINNED_HOST "checked.invalid"

enum {
    MAX_REDIRECTS = 10,
    TIMER_SLACK_MS = 50, /* libcurl has a clock of its own */
};

struct fetch {
    struct background_op op;
    struct blobs *blobs;
    struct resolver *resolver;
    double deadline_ms;
    int redirects;
    struct spool *spool;

    char *url; /* the next hop's; NULL once there is none */
    struct destination destination;
    char host[DESTINATION_TEXT_SIZE];
    struct lookup *lookup;
    struct trigger *lookup_overdue;
    char *addresses; /* with commas between */
    struct http_transfer transfer;
};

static int64_t ms_left(const struct fetch *fetch)
{
    return MAX((int64_t)(fetch->deadline_ms - clock_monotonic_ms()), 1);
}

static void fail_for_time(struct fetch *fetch)
{
    problem_set(&fetch->op.problem, PROBLEM_FETCH_FAILED, NULL,
                "the download from %s timed out after %" PRId64 " ms (--fetch-timeout-ms)", fetch->host,
                fetch->blobs->settings->fetch_timeout_ms);
}

static int take_body(void *context, struct slice bytes, struct error *error)
{
    struct fetch *fetch = context;
    if (transfer_status(fetch->transfer.handle) >= HTTP_FIRST_REDIRECT)
        return error_set(error, ECANCELED, "the body is not wanted");
    int64_t max_mib = fetch->blobs->settings->max_fetch_mib;
    curl_off_t announced = -1;
    curl_easy_getinfo(fetch->transfer.handle, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &announced);
    if (MAX(announced, spool_size(fetch->spool) + (int64_t)bytes.size) > max_mib << 20)
        return error_set(error, EFBIG, "the file at %s is larger than %" PRId64 " MiB (--max-fetch-mib)",
                         fetch->host, max_mib);
    return spool_append(fetch->spool, bytes, error);
}

static void check_response(struct fetch *fetch, const char *url, const struct error *failure)
{
    struct problem *problem = &fetch->op.problem;
    long status = transfer_status(fetch->transfer.handle);
    if (status >= HTTP_FIRST_REDIRECT) {
        const char *location = transfer_header(fetch->transfer.handle, "Location");
        fetch->url = status < HTTP_BAD_REQUEST ? url_resolve(url, location) : NULL;
        if (!fetch->url) {
            problem_set(problem, PROBLEM_FETCH_FAILED, NULL, "%s answered with HTTP %ld", fetch->host,
                        status);
            problem_add_detail(problem, "http_status", json_integer(status));
        }
    } else if (fetch->transfer.sink_failed) {
        blobs_explain(failure, problem);
    } else if (fetch->transfer.result == CURLE_OPERATION_TIMEDOUT && ms_left(fetch) <= TIMER_SLACK_MS) {
        fail_for_time(fetch);
    } else if (fetch->transfer.result == CURLE_COULDNT_CONNECT) {
        long number = 0;
        curl_easy_getinfo(fetch->transfer.handle, CURLINFO_OS_ERRNO, &number);
        problem_set(problem, PROBLEM_FETCH_FAILED, NULL, "cannot connect to %s: %s", fetch->host,
                    strerror(number ? (int)number : ETIMEDOUT));
    } else if (failure) {
        problem_set(problem, PROBLEM_FETCH_FAILED, NULL, "the download from %s failed: %s", fetch->host,
                    failure->message);
    }
}

static void download(struct background_op *op)
{
    struct fetch *fetch = (struct fetch *)op;
    AUTO_FREE char *url = TAKE_PTR(fetch->url);
    struct error error;
    if (spool_append(fetch->spool, slice_of(""), &error) < 0) {
        blobs_explain(&error, &op->problem);
        return;
    }
    unsigned port = fetch->destination.port;
    CLEANUP(curl_slist_free_all_at) struct curl_slist *route = NULL, *pin = NULL;
    transfer_list_add(&route, alloc_printf("::" PINNED_HOST ":%u", port));
    transfer_list_add(&pin, alloc_printf(PINNED_HOST ":%u:%s", port, fetch->addresses));

    CLEANUP(curl_easy_cleanup_at) CURL *handle = alloc_checked(curl_easy_init());
    curl_easy_setopt(handle, CURLOPT_CONNECT_TO, route);
    curl_easy_setopt(handle, CURLOPT_RESOLVE, pin);
    curl_easy_setopt(handle, CURLOPT_PROXY, ""); /* or it would take one from the environment */
    curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)ms_left(fetch));
    fetch->transfer = (struct http_transfer){.handle = handle, .stop = &op->stop, .sink = {take_body, fetch}};
    check_response(fetch, url, http_transfer_perform(&fetch->transfer, url, &error) < 0 ? &error : NULL);
}

static void on_found(void *context, struct lookup_result *result)
{
    struct fetch *fetch = context;
    fetch->lookup = NULL;
    trigger_cancel(fetch->lookup_overdue);
    free(fetch->addresses);
    fetch->addresses = fetch_rules_addresses(&fetch->blobs->fetch_rules, fetch->resolver, &fetch->destination,
                                             result, &fetch->op.problem);
    if (fetch->addresses)
        background_op_run(&fetch->op);
    else
        background_op_finish(&fetch->op);
}

static void on_lookup_overdue(void *context)
{
    struct fetch *fetch = context;
    lookup_cancel(TAKE_PTR(fetch->lookup));
    fail_for_time(fetch);
    background_op_finish(&fetch->op);
}

static bool check_url(struct fetch *fetch)
{
    struct problem *problem = &fetch->op.problem, refusal = {0};
    if (fetch->redirects > MAX_REDIRECTS)
        return problem_set(problem, PROBLEM_FETCH_FAILED, NULL, "there are more than %d redirects",
                           MAX_REDIRECTS);
    if (fetch_rules_permit(&fetch->blobs->fetch_rules, fetch->url, &fetch->destination, &refusal))
        return true;
    if (fetch->redirects == 0)
        return problem_set(problem, refusal.code, NULL, "%s", refusal.message);
    return problem_set(problem, refusal.code == PROBLEM_INVALID_JOB ? PROBLEM_FETCH_FAILED : refusal.code,
                       NULL, "%s answered with a redirect, but %s", fetch->host, refusal.message);
}

static void start_hop(struct fetch *fetch)
{
    if (!fetch->url || !check_url(fetch)) {
        background_op_finish(&fetch->op);
        return;
    }
    destination_format(&fetch->destination, fetch->host);
    fetch->lookup = lookup_start(fetch->resolver, fetch->destination.host, fetch, on_found, fetch);
    trigger_after(fetch->lookup_overdue, ms_left(fetch));
}

static void on_downloaded(struct background_op *op)
{
    struct fetch *fetch = (struct fetch *)op;
    fetch->redirects++;
    start_hop(fetch);
}

static void release(struct background_op *op)
{
    struct fetch *fetch = (struct fetch *)op;
    lookup_cancel(fetch->lookup);
    trigger_destroy(fetch->lookup_overdue);
    free(fetch->addresses);
    spool_destroy(fetch->spool);
    free(fetch->url);
}

struct background_op *fetch_start(struct blobs *blobs, struct resolver *resolver, const char *url)
{
    static const struct background_op_kind kind = {sizeof(struct fetch), download, on_downloaded, release};
    struct fetch *fetch = background_op_new(&blobs->background_ops, &kind);
    fetch->blobs = blobs;
    fetch->resolver = resolver;
    fetch->deadline_ms = clock_monotonic_ms() + (double)blobs->settings->fetch_timeout_ms;
    fetch->spool = spool_new(&blobs->spool_budget);
    fetch->url = alloc_string(url);
    fetch->lookup_overdue = trigger_new(blobs->background_ops.base, on_lookup_overdue, fetch);
    start_hop(fetch);
    return &fetch->op;
}

struct spool *fetch_take_spool(struct background_op *op)
{
    return TAKE_PTR(((struct fetch *)op)->spool);
}

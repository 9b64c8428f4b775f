#include "worker/frontend/queue/worker_metrics.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/metrics/exposition.h"

#include <event2/http.h>

static double amount_of(const json_t *description, const char *what, const char *name)
{
    return json_number_value(json_member(json_member(description, what), name));
}

static void expose_memory(const struct executor *executor, struct buffer *text)
{
    const struct memory_figures memory = executor_measure_memory(executor);
    expose_single(text, "memory_used_bytes", "The memory that its sandboxes use.", (double)memory.used);
    expose_single(text, "memory_limit_bytes", "How much they may use together.", (double)memory.bound);
    expose_single(text, "short_of_memory",
                  "1 while it takes no new session or stateless job for lack of memory.",
                  executor_is_short_of_memory(executor));
    expose_single(text, "evictions_total", "Sandboxes that it ended to free memory.",
                  (double)memory.evictions);
}

static void count_cpu(void *totals, struct slice tenant, int64_t cpu_us)
{
    totals_add_cpu(totals, tenant, (double)cpu_us / 1e6);
}

static void on_scraped(struct evhttp_request *request, void *context)
{
    struct worker_metrics *metrics = context;
    AUTO_JSON json_t *own = executor_describe(metrics->executor);
    AUTO_BUFFER struct buffer text = {0};
    executor_measure_cpu(metrics->executor);
    member_expose(metrics->member, &text);
    expose_memory(metrics->executor, &text);
    expose_single(&text, "slots", "How many jobs this worker runs at once.",
                  amount_of(own, "slots", "limit"));
    expose_single(&text, "slots_used", "Its slots that have a job.", amount_of(own, "slots", "used"));
    expose_single(&text, "sessions", "Its sessions.", amount_of(own, "sessions", "used"));
    expose_single(&text, "sessions_limit", "How many it may have.", amount_of(own, "sessions", "limit"));
    expose_single(&text, "draining", "1 while it is being drained.",
                  redis_is_draining(metrics->member->redis));
    alloc_require(!text.failed);
    http_reply(request, HTTP_OK, EXPOSITION_CONTENT_TYPE, buffer_slice(&text));
}

void worker_metrics_start(struct worker_metrics *metrics)
{
    executor_set_cpu_sink(metrics->executor, count_cpu, &metrics->member->statistics.totals);
    if (metrics->member->http)
        http_server_route(metrics->member->http, "/metrics", on_scraped, metrics);
}

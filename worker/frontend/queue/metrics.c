#include "worker/frontend/queue/metrics.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/metrics/exposition.h"

#include <event2/http.h>

static double amount_of(const json_t *description, const char *what, const char *name)
{
    return json_number_value(json_member(json_member(description, what), name));
}

static void on_scraped(struct evhttp_request *request, void *context)
{
    struct queue_front *front = context;
    AUTO_JSON json_t *own = executor_describe(front->executor);
    AUTO_BUFFER struct buffer text = {0};
    member_expose(&front->member, &text);
    expose_single(&text, "slots", "How many jobs this worker runs at once.",
                  amount_of(own, "slots", "limit"));
    expose_single(&text, "slots_used", "Its slots that have a job.", amount_of(own, "slots", "used"));
    expose_single(&text, "sessions", "Its sessions.", amount_of(own, "sessions", "used"));
    expose_single(&text, "sessions_limit", "How many it may have.", amount_of(own, "sessions", "limit"));
    expose_single(&text, "draining", "1 while it is being drained.", store_is_draining(front->member.store));
    alloc_require(!text.failed);
    http_reply(request, HTTP_OK, EXPOSITION_CONTENT_TYPE, buffer_slice(&text));
}

void queue_serve_metrics(struct queue_front *front)
{
    if (front->member.http)
        http_server_route(front->member.http, "/metrics", on_scraped, front);
}

#include "dispatcher/dashboard/dashboard.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/metrics/exposition.h"
#include "dispatcher/status/overview.h"

#include <event2/http.h>

enum {
    TIMEOUT_MS = 3000, /* well within Prometheus's own timeout */
    SESSIONS_SHOWN = 100,
    SESSIONS_BYTES = 1 << 20,
};

extern const char dashboard_index[], dashboard_style[], dashboard_icon[];
extern const char dashboard_page[], dashboard_chart[], dashboard_format[];

static const struct dashboard_asset {
    const char *path, *type, *text;
} assets[] = {
    {"/", "text/html; charset=utf-8", dashboard_index},
    {"/style.css", "text/css; charset=utf-8", dashboard_style},
    {"/icon.svg", "image/svg+xml", dashboard_icon},
    {"/page.js", "text/javascript; charset=utf-8", dashboard_page},
    {"/chart.js", "text/javascript; charset=utf-8", dashboard_chart},
    {"/format.js", "text/javascript; charset=utf-8", dashboard_format},
};

static void on_asset(struct evhttp_request *request, void *context)
{
    const struct dashboard_asset *asset = context;
    http_reply(request, HTTP_OK, asset->type, slice_of(asset->text));
}

static void reply_to_all(const struct dashboard_query *query, int status, const char *type,
                         const struct buffer *body)
{
    alloc_require(!body->failed);
    for (size_t i = 0; i < query->request_count; i++)
        http_reply(query->requests[i], status, type, buffer_slice(body));
}

/* Without Redis, the cluster's gauges are left out rather than zero. The process's own metrics remain. */
static void reply_with_metrics(const struct dashboard_query *query)
{
    AUTO_BUFFER struct buffer text = {0};
    member_expose(query->dashboard->member, &text);
    expose_single(&text, "reclaims_total", "Members whose work this dispatcher took back after their lease.",
                  (double)query->dashboard->reclaimed);
    expose_single(&text, "jobs_deleted_total",
                  "Records that Kafka's retention deleted before they were read.",
                  (double)consumer_count_deleted(query->dashboard->consumer));
    durability_expose(query->dashboard->durability, &text);
    if (query->overview && query->workers)
        overview_expose(query->overview, query->workers, &text);
    reply_to_all(query, HTTP_OK, EXPOSITION_CONTENT_TYPE, &text);
}

static void reply_with_page_data(const struct dashboard_query *query)
{
    struct error reason;
    bool is_known = query->overview && query->workers && query->sessions;
    bool is_ready = member_check_ready(query->dashboard->member, &reason) == 0;
    const char *warning = !is_ready ? reason.message : is_known ? NULL : "Redis does not answer";
    AUTO_JSON json_t *data = alloc_checked(
        json_pack("{ss ss so?}", "namespace", query->dashboard->member->settings->namespace, "version",
                  SANDQ_VERSION, "warning", warning ? json_from_bytes(slice_of(warning)) : NULL));
    if (is_known) {
        json_object_update(data, query->overview);
        json_object_set(data, "workers", query->workers);
        json_object_set(data, "sessions", query->sessions);
    }
    AUTO_BUFFER struct buffer text = {0};
    json_text_append(&text, data);
    reply_to_all(query, is_known ? HTTP_OK : HTTP_SERVUNAVAIL, "application/json", &text);
}

static void end_query(void *context)
{
    struct dashboard_query *query = context;
    if (query->request_count > 0) {
        trigger_cancel(query->timeout);
        query->reply(query);
    }
    free(TAKE_PTR(query->requests));
    query->request_count = 0;
    json_decref(TAKE_PTR(query->workers));
    json_decref(TAKE_PTR(query->sessions));
    json_decref(TAKE_PTR(query->overview));
}

static void end_call(struct dashboard_query *query)
{
    if (--query->calls_under_way == 0)
        end_query(query);
}

static void on_workers(void *context, const json_t *list)
{
    struct dashboard_query *query = context;
    query->workers = json_incref((json_t *)list);
    end_call(query);
}

static void on_sessions(void *context, const json_t *list)
{
    struct dashboard_query *query = context;
    query->sessions = list ? overview_sessions(list) : NULL;
    end_call(query);
}

static void on_observed(void *context, const json_t *observation)
{
    struct dashboard_query *query = context;
    query->overview = observation ? overview_of(observation, query->steps) : NULL;
    end_call(query);
}

static void ask_redis(struct dashboard_query *query, struct redis_client *redis)
{
    bool is_for_page = query->steps > 0;
    query->calls_under_way = is_for_page ? 3 : 2;
    if (is_for_page)
        redis_list_sessions(redis, "", "", SESSIONS_SHOWN, SESSIONS_BYTES, on_sessions, query);
    redis_list_workers(redis, on_workers, query);
    redis_observe(redis, query->steps, on_observed, query);
}

static void on_request(struct evhttp_request *request, void *context)
{
    struct dashboard_query *query = context;
    query->requests =
        alloc_checked(reallocarray(query->requests, query->request_count + 1, sizeof *query->requests));
    query->requests[query->request_count++] = request;
    trigger_after_at_most(query->timeout, TIMEOUT_MS);
    struct redis_client *redis = query->dashboard->member->redis;
    if (!redis_is_joined(redis))
        end_query(query);
    else if (query->calls_under_way == 0)
        ask_redis(query, redis);
}

void dashboard_open(struct dashboard *dashboard, struct cluster_member *member,
                    const struct job_consumer *consumer, const struct durability *durability)
{
    if (!member->http)
        return;
    *dashboard = (struct dashboard){
        .member = member,
        .consumer = consumer,
        .durability = durability,
        .for_page = {dashboard, reply_with_page_data, HISTORY_STEPS,
                     .timeout = trigger_new(member->base, end_query, &dashboard->for_page)},
        .for_metrics = {dashboard, reply_with_metrics,
                        .timeout = trigger_new(member->base, end_query, &dashboard->for_metrics)},
    };
    for (size_t i = 0; i < LENGTH_OF(assets); i++)
        http_server_route(member->http, assets[i].path, on_asset, (void *)&assets[i]);
    http_server_route(member->http, "/overview.json", on_request, &dashboard->for_page);
    http_server_route(member->http, "/metrics", on_request, &dashboard->for_metrics);
}

static void close_query(struct dashboard_query *query)
{
    end_query(query);
    trigger_destroy(query->timeout);
}

void dashboard_close(struct dashboard *dashboard)
{
    close_query(&dashboard->for_page);
    close_query(&dashboard->for_metrics);
}

#include "dispatcher/dashboard.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/metrics/exposition.h"
#include "common/redis/observation.h"
#include "dispatcher/overview.h"

#include <event2/http.h>

enum {
    PATIENCE_MS = 3000, /* well within Prometheus's own */
    SESSIONS_SHOWN = 100,
    SESSIONS_BYTES = 1 << 20,
};

extern const char dashboard_index[], dashboard_style[], dashboard_icon[];
extern const char dashboard_page[], dashboard_chart[], dashboard_format[];

static const struct asset {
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
    const struct asset *asset = context;
    http_reply(request, HTTP_OK, asset->type, slice_of(asset->text));
}

static void reply_to_all(const struct look *look, int status, const char *type, const struct buffer *body)
{
    alloc_require(!body->failed);
    for (size_t i = 0; i < look->request_count; i++)
        http_reply(look->requests[i], status, type, buffer_slice(body));
}

/* Without Redis the cluster's gauges are absent, not zero, and the process's own are still there. */
static void reply_with_metrics(const struct look *look)
{
    AUTO_BUFFER struct buffer text = {0};
    member_expose(look->dashboard->member, &text);
    expose_single(&text, "reclaims_total", "Members whose work this dispatcher took back after their lease.",
                  (double)look->dashboard->reclaimed);
    expose_single(&text, "jobs_deleted_total",
                  "Records that Kafka's retention deleted before they were read.",
                  (double)intake_count_deleted(look->dashboard->intake));
    durability_expose(look->dashboard->durability, &text);
    if (look->overview && look->workers)
        overview_expose(look->overview, look->workers, &text);
    reply_to_all(look, HTTP_OK, EXPOSITION_CONTENT_TYPE, &text);
}

static void reply_with_page_data(const struct look *look)
{
    struct error trouble;
    bool is_known = look->overview && look->workers && look->sessions;
    bool is_ready = member_check_ready(look->dashboard->member, &trouble) == 0;
    const char *warning = !is_ready ? trouble.message : is_known ? NULL : "Redis does not answer";
    AUTO_JSON json_t *data = alloc_checked(
        json_pack("{ss ss so?}", "namespace", look->dashboard->settings->namespace, "version", SANDQ_VERSION,
                  "warning", warning ? json_from_bytes(slice_of(warning)) : NULL));
    if (is_known) {
        json_object_update(data, look->overview);
        json_object_set(data, "workers", look->workers);
        json_object_set(data, "sessions", look->sessions);
    }
    AUTO_BUFFER struct buffer text = {0};
    json_text_append(&text, data);
    reply_to_all(look, is_known ? HTTP_OK : HTTP_SERVUNAVAIL, "application/json", &text);
}

static void end_look(void *context)
{
    struct look *look = context;
    if (look->request_count > 0) {
        trigger_cancel(look->impatient);
        look->reply(look);
    }
    free(TAKE_PTR(look->requests));
    look->request_count = 0;
    json_decref(TAKE_PTR(look->workers));
    json_decref(TAKE_PTR(look->sessions));
    json_decref(TAKE_PTR(look->overview));
}

static void end_call(struct look *look)
{
    if (--look->calls_under_way == 0)
        end_look(look);
}

static void on_workers(void *context, const json_t *list)
{
    struct look *look = context;
    look->workers = json_incref((json_t *)list);
    end_call(look);
}

static void on_sessions(void *context, const json_t *list)
{
    struct look *look = context;
    look->sessions = list ? overview_sessions(list) : NULL;
    end_call(look);
}

static void on_observed(void *context, const json_t *observation)
{
    struct look *look = context;
    look->overview = observation ? overview_of(observation, look->steps) : NULL;
    end_call(look);
}

static void ask_redis(struct look *look, struct store *store)
{
    bool is_for_page = look->steps > 0;
    look->calls_under_way = is_for_page ? 3 : 2;
    if (is_for_page)
        store_list_sessions(store, "", "", SESSIONS_SHOWN, SESSIONS_BYTES, on_sessions, look);
    store_list_workers(store, on_workers, look);
    store_observe(store, look->steps, on_observed, look);
}

static void on_request(struct evhttp_request *request, void *context)
{
    struct look *look = context;
    look->requests =
        alloc_checked(reallocarray(look->requests, look->request_count + 1, sizeof *look->requests));
    look->requests[look->request_count++] = request;
    trigger_after_at_most(look->impatient, PATIENCE_MS);
    struct store *store = look->dashboard->member->store;
    if (!store_is_joined(store))
        end_look(look);
    else if (look->calls_under_way == 0)
        ask_redis(look, store);
}

void dashboard_open(struct dashboard *dashboard, struct event_base *base, const struct settings *settings,
                    struct member *member, const struct intake *intake, const struct durability *durability)
{
    if (!member->http)
        return;
    *dashboard = (struct dashboard){
        .settings = settings,
        .member = member,
        .intake = intake,
        .durability = durability,
        .for_page = {dashboard, reply_with_page_data, HISTORY_STEPS,
                     .impatient = trigger_new(base, end_look, &dashboard->for_page)},
        .for_metrics = {dashboard, reply_with_metrics,
                        .impatient = trigger_new(base, end_look, &dashboard->for_metrics)},
    };
    for (size_t i = 0; i < LENGTH_OF(assets); i++)
        http_server_route(member->http, assets[i].path, on_asset, (void *)&assets[i]);
    http_server_route(member->http, "/overview.json", on_request, &dashboard->for_page);
    http_server_route(member->http, "/metrics", on_request, &dashboard->for_metrics);
}

static void close_look(struct look *look)
{
    end_look(look);
    trigger_destroy(look->impatient);
}

void dashboard_close(struct dashboard *dashboard)
{
    close_look(&dashboard->for_page);
    close_look(&dashboard->for_metrics);
}

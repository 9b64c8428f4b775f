/* A dispatcher's own HTTP routes: the page at /, the data behind it, and /metrics. */
#pragma once

#include "dispatcher/durability.h"
#include "dispatcher/intake.h"

/* A question to Redis, and the requests that wait for it. However many ask, one is under way. */
struct look {
    struct dashboard *dashboard;
    void (*reply)(const struct look *look);
    int steps;
    struct evhttp_request **requests;
    size_t request_count;
    size_t calls_under_way;
    json_t *workers, *sessions, *overview; /* NULL where Redis has not answered */
    struct trigger *impatient;
};

/* Start from a zeroed one. */
struct dashboard {
    size_t reclaimed; /* members, by this dispatcher */

    /* The rest is private. */
    const struct settings *settings;
    struct member *member;
    const struct intake *intake;
    const struct durability *durability;
    struct look for_page, for_metrics;
};

/* Does nothing for a member without --http. */
void dashboard_open(struct dashboard *dashboard, struct event_base *base, const struct settings *settings,
                    struct member *member, const struct intake *intake, const struct durability *durability);

/* Before the member is closed. The struct must last until then. */
void dashboard_close(struct dashboard *dashboard);

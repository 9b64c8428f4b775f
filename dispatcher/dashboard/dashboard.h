/* A dispatcher's own HTTP routes: the page at /, the data behind it, and /metrics. */
#pragma once

#include "dispatcher/consumer/consumer.h"
#include "dispatcher/status/durability.h"

/* The HTTP requests that wait for the same data. They share one set of calls to Redis. */
struct dashboard_query {
    struct dashboard *dashboard;
    void (*reply)(const struct dashboard_query *query);
    int steps;
    struct evhttp_request **requests;
    size_t request_count;
    size_t calls_under_way;
    json_t *workers, *sessions, *overview; /* NULL where Redis has not answered */
    struct trigger *timeout;
};

/* Start from a zeroed one. */
struct dashboard {
    size_t reclaimed; /* members, by this dispatcher */

    /* The rest is private. */
    struct cluster_member *member;
    const struct job_consumer *consumer;
    const struct durability *durability;
    struct dashboard_query for_page, for_metrics;
};

/* Does nothing for a member without --http. */
void dashboard_open(struct dashboard *dashboard, struct cluster_member *member,
                    const struct job_consumer *consumer, const struct durability *durability);

/* Call it before member_close(). The struct must last until that has returned. */
void dashboard_close(struct dashboard *dashboard);

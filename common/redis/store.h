/*
 * A process's membership of the cluster: it joins, renews its lease, and joins again after any break. The
 * calls that a member makes are in calls.h.
 */
#pragma once

#include "common/config/settings.h"
#include "common/loop/loop.h"
#include "common/redis/command.h"

#include <jansson.h>

struct store;

/* What a member has in hand, which Redis compares with what it should have. */
struct stock;
void stock_add_job(struct stock *stock, int64_t number);
void stock_add_session(struct stock *stock, const char *key, int64_t epoch, const json_t *description);

enum store_loss {
    STORE_DATA_LOST,  /* Redis has a new generation: the member's jobs are void, but not its sessions */
    STORE_LEASE_LOST, /* its work was reclaimed: both are void */
};

/* What a member says of itself. Zeroed is a dispatcher's. */
struct advert {
    bool accepting; /* it takes new work */
    json_t *description;
    struct buffer offers; /* see common/protocol/needs.h */
};

struct store_hooks {
    void (*take_stock)(void *context, struct stock *stock);
    void (*joined)(void *context);

    /* Before `joined`, for each session in the stock that is no longer this member's. */
    void (*session_refused)(void *context, const char *key, int64_t epoch);

    /* The member joins again after store_rejoin(), which it calls once it has let go of what is void. */
    void (*lost)(void *context, enum store_loss loss);

    /* For each heartbeat. */
    void (*advertise)(void *context, struct advert *advert);

    /* There may be work. `partition` is empty, or names one whose window has room. */
    void (*woken)(void *context, const char *partition);

    /* It is being drained, and has no session left or is past its deadline. Repeats. */
    void (*drained)(void *context);

    /* This Redis cannot be used, and never was. */
    void (*refused)(void *context, const struct error *reason);
};

struct membership {
    enum program program;
    const char *id;
};

/* Fails only for a bad URL. The quotas must have been checked. */
int store_new(struct event_base *base, const struct settings *settings, const struct membership *membership,
              const struct store_hooks *hooks, void *context, struct store **store, struct error *error);

/* Calls that are under way fail first. Accepts NULL. */
void store_destroy(struct store *store);

/* Calls are made only while this is true. */
bool store_is_joined(const struct store *store);

/*
 * Also true while the answer to the stock is awaited. A call that takes something out of the stock must be
 * made then too, or Redis would go on believing that the member has it.
 */
bool store_has_sent_stock(const struct store *store);

/* This machine's wall clock, unless that is far ahead of Redis's. */
int64_t store_now_ms(const struct store *store);

bool store_is_draining(const struct store *store);

int store_check_health(const struct store *store, struct error *error);

/* Of the data set, once joined. */
const char *store_generation(const struct store *store);

void store_rejoin(struct store *store);

/* Sends a heartbeat now, because the description has changed. */
void store_beat(struct store *store);

/* Hands back all that the member still has, and calls `left`, also where that failed. */
void store_leave(struct store *store, loop_fn *left, void *context);

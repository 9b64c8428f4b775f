/* A live session: a sandbox that outlasts its jobs. */
#pragma once

#include "common/loop/loop.h"
#include "worker/executor/allocation.h"
#include "worker/executor/parts.h"

enum {
    TTL_NEVER = -1,
};

struct session;

typedef void session_delivery_fn(struct session *session, bool delivered);

struct session {
    struct executor *executor;
    struct map_entry entry;
    char *key;
    int64_t epoch;
    json_t *name;
    json_t *tenant;

    struct allocation *allocation; /* its limits may be those of the last job */
    struct limits limits;          /* for jobs that name none */
    bool keeps_disk; /* the last job that named no disk_mib found that it could not go back to the default */
    const struct language *language;
    struct usage usage;

    struct task *task; /* the job that has the sandbox, or NULL */
    int64_t ttl_ms;
    int64_t created_at_ms;
    int64_t renewed_at_ms;
    struct trigger *expiry;

    struct parts parts; /* released before the sandbox is destroyed */
    enum refusal end;   /* for them to read as they are released */
    bool is_announced;
    bool is_unsettled;
    session_delivery_fn *on_delivery;
};

/* Takes the allocation, and opens it. `language` may be NULL. */
struct session *session_new(struct allocation *allocation, const struct job *job,
                            const struct language *language, int64_t epoch);

/* Its task, if any, must have let go. `end` is as for executor_drop_session(). */
void session_destroy(struct session *session, enum refusal end);

/* Destroys it, and ends its task with `session_lost`. */
void session_drop(struct session *session, enum refusal end);

/*
 * For the job that holds it: `on_delivery` runs once that job's result is safe, or lost. No other job gets
 * the sandbox until session_settled().
 */
void session_await_delivery(struct session *session, session_delivery_fn *on_delivery);
void session_settled(struct session *session);

/* Takes the job's `ttl_ms`, if it has one. */
void session_read_ttl(struct session *session, const struct job *job);

/* The time to live starts again. */
void session_renew(struct session *session);

/* `asking` does not make the session busy. */
json_t *session_describe(const struct session *session, const struct task *asking);

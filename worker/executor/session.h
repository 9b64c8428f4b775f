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
    bool keeps_disk; /* the last job that named no disk_mib could not shrink the disk to the default */
    const struct language *language;
    struct usage usage;       /* the allocation's account adds the CPU time, and each job the rest */
    int64_t described_cpu_us; /* in the description that the front end was last given */

    struct task *task;          /* the task that holds the sandbox, or NULL */
    sandbox_lost_fn *lose_task; /* ends that task, which then destroys the session */
    int64_t ttl_ms;
    int64_t created_at_ms;
    int64_t renewed_at_ms;
    struct trigger *expiry;

    struct parts parts; /* released before the sandbox is destroyed */
    enum refusal end;   /* for the parts to read as they are released */
    bool is_announced;  /* its session.created event has been published */
    bool is_blocked;    /* see session_await_delivery() */
    session_delivery_fn *on_delivery;
};

/* Takes the allocation, and opens it. `language` may be NULL. */
struct session *session_new(struct allocation *allocation, const struct job *job,
                            const struct language *language, int64_t epoch);

/* No task may hold the session. `end` is as for executor_drop_session(). */
void session_destroy(struct session *session, enum refusal end);

/* Destroys the session, and ends the task that holds it with `session_lost`. */
void session_drop(struct session *session, enum refusal end);

/* How a sandbox's loss ends its session. It also remembers an eviction, for session_end_of_lost(). */
enum refusal session_note_loss(struct session *session, enum sandbox_loss loss);

/* What a job is told whose session of that epoch has gone unexpectedly. */
enum refusal session_end_of_lost(const struct executor *executor, int64_t epoch);

static inline int64_t session_cpu_us(const struct session *session)
{
    return session->usage.cpu_user_us + session->usage.cpu_system_us;
}

/* Publishes session.created, unless that has been done. */
void session_announce(struct session *session);

/* Adds all but the CPU time, which the session has been charged for already. */
void session_add_usage(struct session *session, struct usage usage);

/* Adds a job's usage to the session's, and renews the session. `limits` are those that the job had. */
void session_finish_job(struct session *session, const struct job *job, const struct limits *limits,
                        const struct result *result);

/*
 * Blocks the session, so that no other job gets its sandbox until session_unblock(). `on_delivery` runs once
 * the current job's result has been delivered or lost.
 */
void session_await_delivery(struct session *session, session_delivery_fn *on_delivery);
void session_unblock(struct session *session);

/* Takes the job's `ttl_ms`, if it has one. */
void session_read_ttl(struct session *session, const struct job *job);

/* Starts the time to live again. */
void session_renew(struct session *session);

/* The session is described as busy if a task other than `asking` holds it. */
json_t *session_describe(const struct session *session, const struct task *asking);

/* What the executor is given by main() and by a front end, and what it reports to the front end. */
#pragma once

#include "common/protocol/refusal.h"

/* The services that jobs use. main() opens them, and they outlive the executor. */
struct services {
    struct runtime *runtime;
    struct endpoints *endpoints; /* NULL unless the operator has asked for them */
    struct blobs *blobs;
    struct network *network;
    struct packages *packages;
    struct languages *languages;
};

/* What the front end knows about a job. */
struct assignment {
    int attempt;
    double queue_ms;
    size_t max_result_bytes; /* or 0 for --max-record-bytes */
    int64_t epoch;           /* of the session's lease */
    bool opens_session;      /* the lease is new, so no sandbox is expected */
    bool is_concurrent;      /* the job runs beside its session's current job */
    struct problem *problem; /* NULL, or taken: the job is answered with this, and need not be valid */
    void *handle;            /* the front end's own */
    struct slice traceparent, correlation; /* the job's headers, which last until it has finished */
};

/* What became of a job's session. */
struct session_report {
    json_t *description;  /* borrowed; NULL if the session does not exist now */
    enum refusal end;     /* in that case how it ended, or REFUSAL_NONE if it never began */
    bool awaits_delivery; /* the session's next job waits for executor_report_delivery() */
};

/* All but `session_opened` are called from the event loop, and never from within a call to the executor. */
struct executor_hooks {
    /* The job, the result and the task last until this returns. */
    void (*finished)(void *context, void *handle, const struct job *job, const struct result *result,
                     const struct session_report *session);
    /* A job has made a session, and is still running. May be NULL. */
    void (*session_opened)(void *context, const char *key, int64_t epoch, const json_t *description);
    /* Repeats while a session is idle past its time to live. The front end decides whether to drop it. */
    void (*session_due)(void *context, const char *key, int64_t epoch);
    /* An idle session's sandbox has died or been evicted. `end` is what its later jobs are told. */
    void (*session_lost)(void *context, const char *key, int64_t epoch, enum refusal end);
    /* A GPU or a slot has become free with no job finishing, or a shortage of memory has begun or ended. */
    void (*room_changed)(void *context); /* may be NULL */
};

/* Is given all the CPU time that a tenant's sandboxes use, once. It must not call the executor. */
typedef void cpu_sink_fn(void *context, struct slice tenant, int64_t cpu_us);

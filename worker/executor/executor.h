/*
 * The executor: job in, result out. It knows neither Kafka nor Redis.
 *
 * A front end decides when a job starts. It keeps within the slots, gives a session one job at a time
 * (control operations that leave the sandbox alone may run beside it), and remembers the sessions that have
 * ended.
 */
#pragma once

#include "common/protocol/refusal.h"
#include "worker/executor/services.h"
#include "worker/services/languages/languages.h"

struct executor;
struct task;

enum step_result {
    STEP_DONE,
    STEP_WAITING, /* the step calls task_resume() when it is done */
};

/* One step of an operation. A handler is a list of steps that ends with NULL. */
typedef enum step_result step_fn(struct task *task);

/* What the front end knows about a job. */
struct assignment {
    int attempt;
    double queue_ms;
    int64_t epoch;           /* of the session's lease */
    bool opens_session;      /* the lease is new, so no sandbox is expected */
    bool is_concurrent;      /* it runs beside its session's current job */
    struct problem *problem; /* NULL, or taken: the job is answered with this, and need not be valid */
    void *handle;            /* the front end's own */

    struct slice traceparent, correlation; /* the job's headers, which last until it has finished */
};

/* What became of a job's session. */
struct session_report {
    json_t *description;  /* borrowed; NULL if the session is not there now */
    enum refusal end;     /* then how it ended, or REFUSAL_NONE if it never began */
    bool awaits_delivery; /* its next job waits for executor_report_delivery() */
};

/* These are called from the event loop, never from within a call to the executor, `session_opened` aside. */
struct executor_hooks {
    /* The job, the result and the task last until it returns. */
    void (*finished)(void *context, void *handle, const struct job *job, const struct result *result,
                     const struct session_report *session);

    /* A job has made a session, and goes on. May be NULL. */
    void (*session_opened)(void *context, const char *key, int64_t epoch, const json_t *description);

    /* Repeats while the session is idle past its time. It lives until the front end drops it. */
    void (*session_due)(void *context, const char *key, int64_t epoch);

    /* An idle session's sandbox has died, and the session with it. */
    void (*session_lost)(void *context, const char *key, int64_t epoch);

    /* A GPU or a slot, with no job having finished. May be NULL. */
    void (*room_freed)(void *context);
};

/* `handlers` has the steps of each operation, by enum op_id. It outlives the executor. */
int executor_open(struct event_base *base, const struct settings *settings, const struct services *services,
                  step_fn *const *const handlers[OP_COUNT], struct executor **executor, struct error *error);

/* Abandons what is running and destroys every sandbox. Accepts NULL. */
void executor_close(struct executor *executor);
DEFINE_CLEANUP(struct executor *, executor_close)

void executor_set_hooks(struct executor *executor, const struct executor_hooks *hooks, void *context);

/* Takes `job`, and leaves it zeroed. */
struct task *executor_start(struct executor *executor, struct job *job, const struct assignment *assignment);

/* The task ends soon, as `cancelled` unless it had all but finished. */
void executor_cancel(struct task *task);

/* Says whether the result that a session awaits is safe with its reader, or never will be. */
void executor_report_delivery(struct executor *executor, const char *key, int64_t epoch, bool delivered);

/* Whether a session awaits that, or is still doing what it brought about. */
bool executor_awaits_delivery(const struct executor *executor);

/*
 * Destroys the session of that epoch, if it is there. A job of its that is running gets `session_lost`. `end`
 * is for its last event; with REFUSAL_NONE it has none, because the session is no longer this worker's.
 */
void executor_drop_session(struct executor *executor, const char *key, int64_t epoch, enum refusal end);
void executor_drop_all_sessions(struct executor *executor);

typedef void executor_session_fn(void *context, const char *key, int64_t epoch, const json_t *description);
void executor_each_session(const struct executor *executor, executor_session_fn *visit, void *context);

size_t executor_free_slots(const struct executor *executor);

int executor_check_health(const struct executor *executor, struct error *error);

/* Fails while there are too few file descriptors for a job, as after the limit was lowered from outside. */
int executor_check_descriptors(struct error *error);

/* As languages_probe(). */
bool executor_probe_languages(struct executor *executor);

/* These append the words of common/protocol/needs.h: all that it offers, and what of that is leased now. */
void executor_add_offers(const struct executor *executor, struct buffer *words);
void executor_add_busy(const struct executor *executor, struct buffer *words);

/* This worker, as cluster.status lists it. */
json_t *executor_describe(const struct executor *executor);

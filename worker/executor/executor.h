/*
 * The executor takes a job and gives its result. This header is its interface for the front ends, and it
 * knows neither Kafka nor Redis.
 *
 * A front end decides when a job starts. It keeps within the slots, gives a session one job at a time (apart
 * from concurrent operations), and remembers the sessions that have ended.
 */
#pragma once

#include "worker/executor/events.h"
#include "worker/executor/step_stack.h"
#include "worker/sandbox/memory_watch.h"
#include "worker/services/languages/languages.h"

struct executor;

/* `handlers` has the steps of each operation, by enum op_id. It outlives the executor. */
int executor_open(struct event_base *base, const struct settings *settings, const struct services *services,
                  step_fn *const *const handlers[OP_COUNT], struct executor **executor, struct error *error);

/* Abandons what is running and destroys every sandbox. Accepts NULL. */
void executor_close(struct executor *executor);
DEFINE_CLEANUP(struct executor *, executor_close)

void executor_set_hooks(struct executor *executor, const struct executor_hooks *hooks, void *context);

/* `sink` may be NULL. */
void executor_set_event_sink(struct executor *executor, const struct event_sink *sink, void *context);

/* `sink` may be NULL. */
void executor_set_cpu_sink(struct executor *executor, cpu_sink_fn *sink, void *context);

/* Takes `job`, and leaves it zeroed. */
struct task *executor_start(struct executor *executor, struct job *job, const struct assignment *assignment);

/* The task ends soon, as `cancelled` unless it had all but finished. */
void executor_cancel(struct task *task);

/* Says whether the result that a session waits for has reached its reader, or never will. */
void executor_report_delivery(struct executor *executor, const char *key, int64_t epoch, bool delivered);

/* Whether any session waits for such a report, or is still acting on one. */
bool executor_awaits_delivery(const struct executor *executor);

/*
 * Destroys the session of that epoch, if it exists. Its running job gets `session_lost`. `end` is for the
 * session's last event. With REFUSAL_NONE there is none, because the session is no longer this worker's.
 */
void executor_drop_session(struct executor *executor, const char *key, int64_t epoch, enum refusal end);
void executor_drop_all_sessions(struct executor *executor);

typedef void executor_session_fn(void *context, const char *key, int64_t epoch, const json_t *description);
void executor_each_session(const struct executor *executor, executor_session_fn *visit, void *context);

/* Keeps sandboxes from a server that the front end has learnt of. */
void executor_protect_server(struct executor *executor, const char *host, uint16_t port);

/* Gives the sink what running jobs and background processes have used so far. */
void executor_measure_cpu(struct executor *executor);

/* Visits the sessions whose CPU time has grown since their last job ended, or since the last such visit. */
void executor_each_busy_session(struct executor *executor, executor_session_fn *visit, void *context);

size_t executor_free_slots(const struct executor *executor);

/* While this holds, a front end starts no new session and no stateless job. */
bool executor_is_short_of_memory(const struct executor *executor);

/* Whether the task waits for memory to make its session. Meanwhile it has no slot and no sandbox. */
bool executor_task_awaits_memory(const struct task *task);

int64_t executor_memory_bound(const struct executor *executor);
struct memory_figures executor_measure_memory(const struct executor *executor);

int executor_check_health(const struct executor *executor, struct error *error);

/* Fails while there are too few file descriptors for a job, as after the limit was lowered from outside. */
int executor_check_descriptors(struct error *error);

/* As languages_probe(). */
bool executor_probe_languages(struct executor *executor);

/* These append words of common/protocol/needs.h: all that the worker offers, and what is leased now. */
void executor_add_offers(const struct executor *executor, struct buffer *words);
void executor_add_busy(const struct executor *executor, struct buffer *words);

/* This worker, as cluster.status lists it. */
json_t *executor_describe(const struct executor *executor);

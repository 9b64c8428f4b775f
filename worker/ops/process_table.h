/* The processes that process.start has made in a session, with their output, and the tasks that wait for them. */
#pragma once

#include "worker/executor/task.h"
#include "worker/ops/scrollback.h"
#include "worker/sandbox/process.h"

struct process_entry {
    struct process_table *table;
    TAILQ_ENTRY(process_entry) link;
    json_t *name, *command;
    struct process *process; /* NULL once it has ended */
    struct task *starter;    /* until it has started */
    struct feed *feed;
    struct scrollback output[PROCESS_STDERR + 1];
    bool has_terminal, input_closed;

    int pid;
    int64_t started_at_ms;
    int exit_code, signal;
    enum limit limit_hit;

    /* For one that a client is attached to. */
    int64_t attached_ms;
    struct trigger *abandonment;
    uint64_t read_up_to[PROCESS_STDERR + 1];
};

/* Starts it for the job that holds the session, and resumes that. NULL, with its problem, if there is no room. */
struct process_entry *process_table_start(struct task *task, struct process_spec spec);

/* The job's `process`. NULL, with the task's problem, if that or the session is not there. */
struct process_entry *process_table_find(struct task *task);

/* A new array, in the order in which they started. */
json_t *process_table_describe(const struct session *session);

/* Sets `running`, `exit_code`, `signal` and `limit_hit`. */
void process_entry_describe_state(const struct process_entry *entry, json_t *object);

/* Of all its session's processes. */
size_t process_table_pending_input(const struct process_table *table);

/* A client has all of the stream before `offset`. */
void process_entry_note_read(struct process_entry *entry, enum process_stream stream, uint64_t offset);

/* What a task waits for: any output on a stream, or that input is taken. The process's end is always news. */
enum process_news {
    NEWS_OF_STDOUT = PROCESS_STDOUT,
    NEWS_OF_STDERR = PROCESS_STDERR,
    NEWS_OF_INPUT,
};

/* False if as many tasks wait in the session as may. */
bool process_entry_may_wait(const struct process_entry *entry, const struct task *task);

/* For a step to return. It is run again on the news or after `ms`; if the session ends, the task does. */
enum step_result process_entry_wait(struct process_entry *entry, struct task *task, enum process_news news,
                                    int64_t ms);

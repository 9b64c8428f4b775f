/* A session's background processes, with their output and the bounds that they share. */
#pragma once

#include "worker/ops/processes/scrollback.h"
#include "worker/ops/processes/waiters.h"

/* An entry stays for a while after its process has ended. */
struct process_entry {
    struct process_table *table;
    TAILQ_ENTRY(process_entry) link;
    json_t *name, *command;
    struct process *process; /* NULL once it has ended */
    struct task *starter;    /* until the process has started */
    struct event_writer *event_writer;
    struct scrollback output[PROCESS_STDERR + 1];
    bool has_terminal, input_closed;
    int pid;
    int64_t started_at_ms;
    int exit_code, signal;
    enum limit limit_hit;

    /* These are for a process that a client is attached to. */
    int64_t attached_ms;
    struct trigger *idle_timer; /* kills the process once nobody has read for `attached_ms` */
    uint64_t read_up_to[PROCESS_STDERR + 1];
};

/* A part of the session. */
struct process_table {
    struct session *session;
    TAILQ_HEAD(, process_entry) entries; /* in the order in which they started */
    struct process_waiters waiters;
    uint64_t last_number;
};

/* For a step that holds the session to return. The task goes on once the process has started or failed to. */
enum step_result process_table_start(struct task *task, struct process_spec spec);

/* Finds the job's `process`. NULL, with the task's problem, if the process or the session does not exist. */
struct process_entry *process_table_find(struct task *task);

json_t *process_table_describe(const struct session *session);
size_t process_table_pending_input(const struct process_table *table);

/* Records that a client has all of the stream before `offset`. */
void process_entry_note_read(struct process_entry *entry, enum process_stream stream, uint64_t offset);

/* Sets `running`, `exit_code`, `signal` and `limit_hit`. */
void process_entry_describe_state(const struct process_entry *entry, json_t *object);

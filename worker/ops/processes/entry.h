/* One process that process.start has made, with its output. It stays for a while after it has ended. */
#pragma once

#include "worker/executor/task.h"
#include "worker/ops/processes/scrollback.h"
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

/* Adds it to the table, and resumes the task once it has started or failed to. */
void process_entry_start(struct process_table *table, struct task *task, json_t *name,
                         struct process_spec spec);

/* Kills it if it runs. No task may be waiting for it. */
void process_entry_destroy(struct process_entry *entry);

/* A client has all of the stream before `offset`. */
void process_entry_note_read(struct process_entry *entry, enum process_stream stream, uint64_t offset);

json_t *process_entry_describe(const struct process_entry *entry);

/* Sets `running`, `exit_code`, `signal` and `limit_hit`. */
void process_entry_describe_state(const struct process_entry *entry, json_t *object);
